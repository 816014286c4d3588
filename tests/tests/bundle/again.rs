//! A bundle over an earlier one.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use super::*;

impl Site {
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

    let text = succeed(again().arg("--verbose")).stdout;
    for words in [
        ", libtorch_cuda.so, tool\n",
        "app was changed in the bundle; the bundle needs its name, so it is kept as app.yours-2",
        "edited was changed in the bundle; it is no longer bundled",
        "yours, kept        app.yours, data/labels.txt, latest\n",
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
fn neither_the_folder_nor_a_file_that_stays_is_moved_or_linked() {
    let site = Site::new();
    let model = write(site.at("model.pt"), returning("x"));
    succeed(&mut site.bundle(&site.release(1)));
    write(site.at("dist/data/state"), "mine");
    fs::copy(&model, site.at("dist/model.pt")).unwrap();
    // Linking or renaming a file changes its ctime.
    let marks = || {
        let stays = ["data", "data/state", "model.pt", "libtorch_cpu.so"];
        let stays = stays.map(|name| site.at("dist").join(name).metadata().unwrap());
        let folder = site.at("dist").metadata().unwrap().ino();
        (
            folder,
            stays.map(|own| (own.ino(), own.ctime(), own.ctime_nsec())),
        )
    };
    let before = marks();
    tamper(&site.lib.join("libc10.so"));
    succeed(site.bundle(&site.release(2)).arg("--model").arg(model));
    assert_eq!(marks(), before);
    assert!(
        succeed(&mut command(site.at("dist/app")))
            .stdout
            .starts_with("release 2")
    );
}

#[test]
fn a_file_and_a_folder_can_take_each_others_name() {
    let site = Site::new();
    let (app, named_lib) = (
        site.release(1),
        site.program("lib", &[&rpath(&site.lib)], ""),
    );
    for _ in 0..2 {
        succeed(site.bundle(&app).arg("--lib-dir=lib"));
        stands_alone(&site.at("dist/app"));
        succeed(&mut site.bundle(&named_lib));
        stands_alone(&site.at("dist/lib"));
    }
    assert!(!site.at("dist/lib.yours").exists());

    write(site.at("dist/app/settings"), "mine");
    fs::create_dir(site.at("dist/app/empty")).unwrap();
    succeed(site.bundle(&app).arg("--lib-dir=lib"));
    stands_alone(&site.at("dist/app"));
    assert!(
        site.text("dist/app.yours/settings") == "mine" && site.at("dist/app.yours/empty").is_dir()
    );
    write(site.at("dist/lib/notes"), "mine");
    succeed(&mut site.bundle(&named_lib));
    assert_eq!(files::names_in(&site.at("dist/lib.yours")), ["notes"]);
}

#[test]
fn nothing_outside_the_folder_is_removed_through_a_link_or_a_manifest() {
    let site = Site::new();
    let app = site.release(1);
    succeed(site.bundle(&app).arg("--lib-dir=lib"));
    fs::rename(site.at("dist/lib"), site.at("shared")).unwrap();
    symlink("../shared", site.at("dist/lib")).unwrap();
    let (shared, manifest) = (
        contents_of(&site.at("shared")),
        site.text(&format!("dist/{MANIFEST}")),
    );
    succeed(&mut site.bundle(&app));
    write(
        site.at("dist").join(MANIFEST),
        manifest.replace("lib/", "../shared/"),
    );
    declines(&mut site.bundle(&app), "no path in the bundle");
    assert!(contents_of(&site.at("shared")) == shared && site.at("dist/lib").is_symlink());
}

#[test]
fn a_file_of_the_users_that_breaks_the_program_is_an_error() {
    let site = Site::new();
    let app = site.release(1);
    succeed(&mut site.bundle(&app));
    let stray = write(site.at("dist/libc.so.6"), "junk");
    assert!(mapped(&site.at("dist/app"), &[]).is_none());
    answer(&mut site.bundle(&app)).fails("library-invalid", "libc.so.6");
    fs::remove_file(stray).unwrap();
    succeed(&mut site.bundle(&app));
}
