//! A bundle over an earlier one.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::process::Stdio;

use super::*;

const MANIFEST: &str = "torch-link-guard-bundle.json";

impl Site {
    /// A program that differs with `number`.
    pub fn release(&self, number: u32) -> PathBuf {
        self.program(
            "app",
            &[&rpath(&self.lib)],
            &format!("puts(\"release {number}\");"),
        )
    }

    fn dates(&self) -> BTreeMap<PathBuf, (u64, std::time::SystemTime)> {
        let describe = |path: PathBuf| {
            let metadata = self.at("dist").join(&path).symlink_metadata().unwrap();
            (path, (metadata.ino(), metadata.modified().unwrap()))
        };
        contents_of(&self.at("dist"))
            .into_keys()
            .map(describe)
            .collect()
    }

    /// The paths whose inode or date a run changes.
    fn rewritten_by(&self, bundle: &mut Command) -> Vec<String> {
        let before = self.dates();
        succeed(bundle);
        let changed = self
            .dates()
            .into_iter()
            .filter(|(path, now)| before.get(path) != Some(now));
        changed
            .map(|(path, _)| path.display().to_string())
            .collect()
    }
}

/// In place, with its size and date as they were.
fn tamper(path: &Path) {
    let file = fs::File::options().write(true).open(path).unwrap();
    let (modified, bytes) = (
        file.metadata().unwrap().modified().unwrap(),
        fs::read(path).unwrap(),
    );
    let at = bytes.windows(4).position(|own| own == b"GCC:").unwrap();
    file.write_all_at(b"X", at as u64).unwrap();
    file.set_modified(modified).unwrap();
}

#[test]
fn only_what_has_changed_is_written_again() {
    let site = Site::new();
    let bundle = |app: &Path| {
        let mut bundle = site.bundle(app);
        bundle.args(["--lib-dir", "lib"]);
        bundle
    };
    succeed(&mut bundle(&site.release(1)));
    let app = site.release(2);
    assert_eq!(site.rewritten_by(&mut bundle(&app)), ["app", MANIFEST]);
    assert_eq!(site.rewritten_by(&mut bundle(&app)), [""; 0]);
    // The same bytes with new dates, and nothing remembered.
    succeed(
        command("sh")
            .args([
                "-ec",
                "cp -r install new; rm -r install new/cache; mv new install",
            ])
            .current_dir(site.at("")),
    );
    assert_eq!(site.rewritten_by(&mut bundle(&app)), [""; 0]);

    tamper(&site.lib.join("libc10.so"));
    assert_eq!(
        site.rewritten_by(&mut bundle(&app)),
        ["lib", "lib/libc10.so", MANIFEST]
    );
    let (copy, whole) = (
        site.at("dist/lib/libtorch_cpu.so"),
        contents_of(&site.at("dist")),
    );
    tamper(&copy);
    let tampered = fs::read(&copy).unwrap();
    assert!(
        succeed(&mut bundle(&app))
            .stdout
            .contains("libtorch_cpu.so was changed in the bundle")
    );
    assert_eq!(
        fs::read(site.at("dist/lib/libtorch_cpu.so.yours")).unwrap(),
        tampered
    );
    fs::remove_file(site.at("dist/lib/libtorch_cpu.so.yours")).unwrap();
    fs::remove_file(site.at("dist/lib/libc10.so")).unwrap();
    fs::set_permissions(site.at("dist/app"), fs::Permissions::from_mode(0o644)).unwrap();
    succeed(&mut bundle(&app));
    assert!(contents_of(&site.at("dist")) == whole);
    stands_alone(&site.ship().join("app"));
}

#[test]
fn the_same_inputs_give_the_same_bytes_wherever_they_lie() {
    let site = Site::new();
    let app = site.program("install/app", &["-Wl,-rpath,$ORIGIN/torch/lib"], "");
    succeed(&mut site.bundle(&site.release(1)));
    succeed(&mut site.bundle(&app));
    succeed(
        command("cp")
            .arg("-r")
            .args([site.at("install"), site.at("other")]),
    );
    succeed(&mut bundle(&site.at("other/app"), &site.at("again")));
    assert!(contents_of(&site.at("dist")) == contents_of(&site.at("again")));
}

#[test]
fn no_file_of_the_user_is_lost_and_what_goes_is_listed() {
    let site = Site::new();
    let app = site.release(1);
    let [tool, edited] =
        ["tool", "edited"].map(|name| site.program(name, &[&rpath(&site.lib)], ""));
    succeed(site.bundle(&app).args([&tool, &edited]));
    let own = [
        "app",
        "edited",
        "app.yours",
        "data/labels.txt",
        "lib",
        "new/inside",
    ];
    for name in own {
        write(site.at("dist").join(name), name);
    }
    fs::create_dir(site.at("dist/empty")).unwrap();
    symlink("data/labels.txt", site.at("dist/latest")).unwrap();
    fs::set_permissions(site.at("dist/data"), fs::Permissions::from_mode(0o700)).unwrap();
    let (before, new) = (
        contents_of(&site.at("dist")),
        site.program("new", &[&rpath(&site.lib)], ""),
    );
    let again = || {
        let mut bundle = site.bundle(&app);
        bundle.arg(&new).args(["--lib-dir", "lib"]);
        bundle
    };
    let planned = answer(again().arg("--dry-run")).passes().json;
    assert!(contents_of(&site.at("dist")) == before && planned["written"] == false);
    assert_eq!(
        planned["removed"],
        serde_json::json!([
            "libc10.so",
            "libtorch.so",
            "libtorch_cpu.so",
            "libtorch_cuda.so",
            "tool"
        ])
    );

    let text = succeed(&mut again()).stdout;
    for words in [
        "removed            tool\n",
        "app was changed in the bundle; that file is kept as app.yours-2",
        "edited is no longer bundled",
    ] {
        assert!(text.contains(words), "{text}");
    }
    let kept = [
        "app.yours-2",
        "edited",
        "app.yours",
        "latest",
        "lib.yours",
        "new.yours/inside",
    ];
    assert_eq!(
        kept.map(|name| fs::read_to_string(site.at("dist").join(name)).unwrap()),
        own
    );
    assert!(
        site.at("dist/empty").is_dir()
            && site.at("dist/latest").is_symlink()
            && !site.at("dist/tool").exists()
    );
    assert_eq!(
        site.at("dist/data").metadata().unwrap().mode() & 0o777,
        0o700
    );
    stands_alone(&site.at("dist/new"));
    succeed(&mut site.bundle(&app));
    assert!(!site.at("dist/lib").exists() && site.at("dist/new.yours/inside").exists());
}

#[test]
fn a_running_program_keeps_its_code_its_folder_and_its_files() {
    let site = Site::new();
    let body = r#"FILE *log = fopen("logs/open", "w");
        puts("ready"); fflush(stdout); getchar();
        if (!fopen("labels.txt", "r") || !fopen("logs/later", "w") || !dlopen("libtorch.so", RTLD_NOW)) return 2;
        fputs("written", log); return 7;"#;
    succeed(&mut site.bundle(&site.program("app", &[&rpath(&site.lib)], body)));
    write(site.at("dist/labels.txt"), "");
    fs::create_dir(site.at("dist/logs")).unwrap();
    let mut old = Command::new(site.at("dist/app"));
    old.current_dir(site.at("dist"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut old = old.spawn().unwrap();
    BufReader::new(old.stdout.as_mut().unwrap())
        .read_line(&mut String::new())
        .unwrap();
    tamper(&site.lib.join("libtorch_cpu.so"));
    succeed(&mut site.bundle(&site.release(2)));
    assert!(
        succeed(&mut command(site.at("dist/app")))
            .stdout
            .starts_with("release 2")
    );
    old.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert_eq!(old.wait().unwrap().code(), Some(7));
    assert!(
        fs::read(site.at("dist/logs/open")).unwrap() == b"written"
            && site.at("dist/logs/later").exists()
    );
}

#[test]
#[ignore = "tier installs"]
fn a_bundle_of_the_first_release_is_checked_and_replaced() {
    let site = Site::new();
    let (app, tool) = (
        site.release(1),
        site.program("tool", &[&rpath(&site.lib)], ""),
    );
    let mut first = command(installed("first-release").join("bin/torch-link-guard"));
    succeed(
        first
            .arg("bundle")
            .args([&app, &tool])
            .arg("--out")
            .arg(site.at("dist")),
    );
    assert!(
        !fs::read_to_string(site.at("dist").join(MANIFEST))
            .unwrap()
            .contains("digests")
    );
    assert_eq!(
        succeed(cli("check").arg(site.at("dist")))
            .stdout
            .matches(": ok")
            .count(),
        2
    );
    write(site.at("dist/app"), "#!/bin/sh");
    let rewritten = site.rewritten_by(&mut site.bundle(&site.release(2)));
    assert_eq!(rewritten, ["app", "app.yours", "libtorch.so", MANIFEST]);
    assert!(!site.at("dist/tool").exists());
    stands_alone(&site.ship().join("app"));
}

#[test]
fn check_names_a_file_that_a_bundle_has_lost_and_bundling_again_restores_it() {
    let site = Site::new();
    let app = site.release(1);
    let check = || answer(cli("check").arg(site.at("dist")));
    succeed(&mut site.bundle(&app));
    check().quiet();
    fs::remove_file(site.at("dist/libtorch.so")).unwrap();
    check().warns("companion-missing", "libtorch.so");
    succeed(&mut site.bundle(&app));
    check().quiet();
}

#[test]
fn check_says_why_it_cannot_take_a_folder_for_a_bundle() {
    let site = Site::new();
    succeed(&mut site.bundle(&site.release(1)));
    let refuses = |arguments: &[&str], reason: &str| {
        let ran = run(cli("check").args(arguments).current_dir(site.at("")));
        assert!(
            ran.status == Some(2) && ran.stderr.contains(reason),
            "{ran:?}"
        );
    };
    refuses(&["--sysroot", "dist", "/libc10.so"], "dist/libc10.so");
    for (text, reason) in [
        ("{", "is damaged"),
        ("{\"format\": 2}", "does not know"),
        ("{\"format\": 1}", "without a program"),
    ] {
        write(site.at("dist").join(MANIFEST), text);
        refuses(&["dist"], reason);
    }
    fs::remove_file(site.at("dist").join(MANIFEST)).unwrap();
    refuses(&["dist"], &format!("has no {MANIFEST}"));
    succeed(cli("check").arg(site.at("dist/app")));
}
