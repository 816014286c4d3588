//! strace makes each system call of a run fail in turn, or ends the run there.

use super::writer::{self, Writer};
use super::*;

const CHANGING_CALLS: [&str; 12] = [
    "mkdir",
    "linkat",
    "symlink",
    "rename",
    "renameat2",
    "unlink",
    "unlinkat",
    "rmdir",
    "chmod",
    "copy_file_range",
    "write",
    "fsync",
];

/// Runs `bundle` under strace with these options, and returns the log too.
fn traced(site: &Site, bundle: &Command, options: &[&str]) -> (Ran, String) {
    let mut strace = command(tool("strace"));
    strace
        .args(["-f", "-o"])
        .arg(site.at("strace.log"))
        .args(options);
    // These tests inject a fault at each system call, and a trial makes an unbounded number as it waits.
    strace.env("TORCH_LINK_GUARD_TRIAL", "off");
    let variables = bundle
        .get_envs()
        .filter_map(|(name, value)| Some((name, value?)));
    let ran = run(strace
        .arg(bundle.get_program())
        .args(bundle.get_args())
        .envs(variables));
    (ran, site.text("strace.log"))
}

/// Runs `bundle` with a fault at a call. Returns None if it never made that call.
fn with_fault(
    site: &Site,
    bundle: &Command,
    call: &str,
    fault: &str,
    also: &[&str],
) -> Option<Ran> {
    let (trace, inject) = (
        format!("--trace={call}"),
        format!("--inject={call}:{fault}"),
    );
    let (ran, log) = traced(site, bundle, &[&[trace.as_str(), &inject], also].concat());
    let signs = ["(INJECTED)", "--- SIG", "+++ killed"];
    signs.iter().any(|sign| log.contains(sign)).then_some(ran)
}

/// An update that replaces, adds, removes and sets aside, in a folder that has files of the user's.
struct Scenario {
    site: Site,
    old: Command,
    new: Command,
}

impl Scenario {
    fn new() -> Self {
        let site = Site::new();
        let [old, new] = [("1", "tool", "dropped/file"), ("2", "added", "added/file")].map(
            |(release, tool, data)| {
                let at = |name: &str| site.at(release).join(name);
                shared_library(&at("libown.so"), &format!("int release{release};"), &[]);
                let flags = [
                    "-L",
                    &at("").display().to_string(),
                    "-Wl,--no-as-needed,-lown",
                    &rpath(&site.lib),
                    &rpath(&at("")),
                ];
                let app = site.program(
                    &format!("{release}/app"),
                    &flags,
                    &format!("puts(\"{release}\");"),
                );
                fs::copy(&app, at(tool)).unwrap();
                write(at("data").join(data), "");
                write(at("words"), release);
                let mut bundle = site.bundle(&app);
                bundle.arg(at(tool)).arg("--lib-dir=lib");
                bundle
                    .arg("--include")
                    .arg(at("data"))
                    .arg("--include")
                    .arg(at("words"));
                bundle
            },
        );
        Self { site, old, new }
    }

    fn restore_old(&mut self) {
        // A folder that could not be removed would count as the user's.
        let _ = fs::remove_dir(self.site.at("dist/data/dropped"));
        succeed(&mut self.old);
        let _ = fs::remove_file(self.site.at("dist/words.yours"));
        for name in ["mine/labels.txt", "lib/notes.txt", "words"] {
            write(self.site.at("dist").join(name), name);
        }
    }

    /// Leaves out the writer's files, the work folder, and a folder that could not be removed.
    fn contents(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let mut contents = contents_of(&self.site.at("dist"));
        contents.retain(|path, _| {
            let is_writers = path.to_str().unwrap().contains(writer::PREFIX);
            !is_writers && !path.starts_with(WORK) && !self.site.at("dist").join(path).is_dir()
        });
        contents
    }

    /// Injects a fault at each of these calls in turn, and counts how often it left which state.
    fn outcomes(fault: &str, calls: &[&str], also_later: bool) -> BTreeMap<&'static str, u32> {
        let mut scenario = Self::new();
        scenario.restore_old();
        let folders =
            ["dist", "dist/lib", "dist/data", "dist/mine"].map(|path| scenario.site.at(path));
        let (writer, old) = (Writer::start(folders.into()), scenario.contents());
        succeed(&mut scenario.new);
        let (new, mut outcomes) = (scenario.contents(), BTreeMap::new());
        for call in calls {
            for count in 1.. {
                scenario.restore_old();
                let fault = format!("{fault}:when={count}{}", if also_later { "+" } else { "" });
                let Some(ran) = with_fault(&scenario.site, &scenario.new, call, &fault, &[]) else {
                    break;
                };
                let point = format!("{fault} at {call}: {ran:?}");
                let outcome = match scenario.contents() {
                    now if now == new => "new",
                    now if now == old => "old",
                    _ => "unfinished",
                };
                assert!(outcome == "new" || ran.status != Some(0), "{point}");
                if outcome == "unfinished" {
                    assert!(also_later || ran.status.is_none(), "{point}");
                    scenario.site.check().fails("bundle-unfinished", "dist");
                    answer(cli("check").arg(scenario.site.at("dist/app")))
                        .fails("bundle-unfinished", "dist");
                }
                *outcomes.entry(outcome).or_default() += 1;
                succeed(&mut scenario.new);
                assert!(
                    scenario.contents() == new && !scenario.site.at("dist").join(WORK).exists(),
                    "{point}"
                );
            }
        }
        assert!(writer.finish() > 10);
        outcomes
    }
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_an_error_at_any_call_leaves_the_old_bundle_or_the_new_one() {
    let outcomes = Scenario::outcomes("error=ENOSPC", &CHANGING_CALLS, false);
    assert!(
        outcomes.keys().eq(&["new", "old"]) && outcomes["old"] > 30,
        "{outcomes:?}"
    );
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_a_signal_that_can_be_caught_leaves_the_old_bundle_or_the_new_one() {
    for signal in ["TERM", "QUIT"] {
        let outcomes =
            Scenario::outcomes(&format!("signal={signal}"), &["symlink", "rename"], false);
        assert!(outcomes.keys().eq(&["new", "old"]), "{outcomes:?}");
    }
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_after_a_kill_at_any_call_check_tells_and_the_next_run_finishes() {
    let outcomes = Scenario::outcomes("signal=KILL", &CHANGING_CALLS, false);
    assert!(
        outcomes.len() == 3 && outcomes["unfinished"] > 10,
        "{outcomes:?}"
    );
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_an_update_that_cannot_be_taken_back_is_unfinished() {
    let outcomes = Scenario::outcomes("error=EIO", &["rename"], true);
    assert!(outcomes["unfinished"] > 3, "{outcomes:?}");
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_another_release_can_follow_a_killed_update() {
    let mut scenario = Scenario::new();
    succeed(&mut scenario.old);
    let old = scenario.contents();
    let kill_at = |count: u32| format!("signal=KILL:when={count}");
    for count in 1.. {
        if with_fault(
            &scenario.site,
            &scenario.new,
            "rename",
            &kill_at(count),
            &[],
        )
        .is_none()
        {
            assert!(count > 5);
            break;
        }
        with_fault(&scenario.site, &scenario.old, "rename", &kill_at(2), &[]);
        succeed(&mut scenario.old);
        assert!(scenario.contents() == old, "{count}");
    }
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_a_write_just_before_a_rename_is_not_lost() {
    for (call, count, name) in [("rename", 2, "words"), ("renameat2", 1, "data/added/file")] {
        let mut scenario = Scenario::new();
        succeed(&mut scenario.old);
        let (site, path) = (&scenario.site, scenario.site.at("dist").join(name));
        // strace logs the call before it holds it up.
        let is_waiting = || {
            let log = fs::read_to_string(site.at("strace.log")).unwrap_or_default();
            log.matches(&format!("{call}(")).count() == count
        };
        let delay = format!("--inject={call}:delay_enter=2s:when={count}");
        let ran = std::thread::scope(|scope| {
            let run = scope
                .spawn(|| traced(site, &scenario.new, &[&format!("--trace={call}"), &delay]).0);
            while !is_waiting() && !run.is_finished() {
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
            fs::write(&path, "mine").unwrap();
            run.join().unwrap()
        });
        assert!(
            ran.status == Some(2) && fs::read(&path).unwrap() == b"mine",
            "{ran:?}"
        );
    }
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_files_reach_the_disk_before_their_rename_and_libraries_precede_programs() {
    let mut scenario = Scenario::new();
    succeed(&mut scenario.old);
    let (ran, log) = traced(
        &scenario.site,
        &scenario.new,
        &["-y", "--trace=fsync,rename,renameat2"],
    );
    ran.ok();
    let (mut synced, mut arrived) = (Vec::new(), Vec::new());
    for line in log.lines() {
        let Some((call, staged)) = line.split_once(&format!("{WORK}/new/")) else {
            continue;
        };
        let name = staged.split(['"', '>']).next().unwrap();
        if call.contains("fsync") {
            synced.push(name);
        } else {
            assert!(synced.contains(&name), "{log}");
            arrived.push(name);
        }
    }
    let expected = [
        MANIFEST,
        "words",
        "data/added/file",
        "lib/libown.so",
        "added",
        "app",
        MANIFEST,
    ];
    assert_eq!(arrived, expected);
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_a_file_system_with_reflinks_gets_them_and_one_without_links_gets_copies() {
    let site = Site::new();
    let (ran, log) = traced(
        &site,
        &site.bundle(&site.release(1)),
        &["--inject=copy_file_range:error=EXDEV"],
    );
    assert!(ran.status == Some(0) && log.matches("FICLONE").count() == 5);
    let library = || site.at("dist/libc10.so").metadata().unwrap().ino();
    let before = library();
    with_fault(
        &site,
        &site.bundle(&site.release(2)),
        "linkat,symlink",
        "error=EPERM",
        &[],
    )
    .unwrap()
    .ok();
    assert!(
        library() == before
            && succeed(&mut command(site.at("dist/app")))
                .stdout
                .starts_with("release 2")
    );
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_a_file_that_cannot_be_opened_is_never_called_absent() {
    let site = Site::new();
    shared_library(&site.lib.join("libtorch_cuda_linalg.so"), "", &[]);
    let opener = "const char *part(void) { return \"libtorch_cuda_linalg.so\"; }";
    shared_library(
        &site.lib.join("libtorch_cuda.so"),
        opener,
        &[ORIGIN, "-ltorch_cpu"],
    );
    let app = site.release(1);
    let (mut check, mut doctor, mut bundle) = (cli("check"), cli("doctor"), site.bundle(&app));
    check.arg(&app);
    doctor.env("LIBTORCH", &site.torch);
    bundle.arg("--dry-run");
    let (folder, part) = (
        site.lib.to_str().unwrap(),
        site.lib.join("libtorch_cuda_linalg.so"),
    );
    let part = part.to_str().unwrap();
    for command in [&check, &doctor, &bundle] {
        for (path, error, naming) in [
            (part, "EMFILE", "ulimit -n"),
            (folder, "EMFILE", "ulimit -n"),
            (part, "EIO", "Input/output"),
        ] {
            let ran = with_fault(
                &site,
                command,
                "openat",
                &format!("error={error}"),
                &["-P", path],
            )
            .unwrap();
            let is_absent = ["companion-missing", "not-found"]
                .iter()
                .any(|code| ran.stdout.contains(code));
            assert!(
                ran.status == Some(1) && ran.stdout.contains(naming) && !is_absent,
                "{ran:?}"
            );
        }
    }
    let ran = with_fault(&site, &doctor, "openat", "error=EACCES", &["-P", folder]).unwrap();
    ran.refused("libtorch-not-found", "cannot be read: Permission denied");

    let programs = (0..40).map(|number| site.at(&format!("app{number}")));
    let programs = Vec::from_iter(programs.inspect(|path| drop(fs::copy(&app, path))));
    let mut limited = command("prlimit");
    limited
        .arg("--nofile=16")
        .arg(cli_path())
        .arg("bundle")
        .args(programs);
    succeed(limited.arg("--out").arg(site.at("dist")));
}
