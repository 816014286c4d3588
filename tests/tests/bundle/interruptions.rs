//! strace makes each system call of a run fail in turn, or ends the run there.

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
    "lseek",
];

/// Runs `bundle` with a fault at the `count`th such call. None if there are not as many.
fn with_fault(
    site: &Site,
    bundle: &Command,
    call: &str,
    fault: &str,
    also: &[&str],
) -> Option<Ran> {
    let (mut strace, log) = (command(tool("strace")), site.at("strace.log"));
    strace
        .arg("-o")
        .arg(&log)
        .args(["-e", &format!("inject={call}:{fault}")])
        .args(also);
    let variables = bundle
        .get_envs()
        .filter_map(|(name, value)| Some((name, value?)));
    let ran = run(strace
        .arg(bundle.get_program())
        .args(bundle.get_args())
        .envs(variables));
    let log = fs::read_to_string(log).unwrap();
    let is_hit = |line: &str| {
        line.starts_with(&format!("{call}(")) && line.ends_with("(INJECTED)")
            || line.starts_with("--- SIGTERM")
            || line.starts_with("+++ killed")
    };
    log.lines().any(is_hit).then_some(ran)
}

#[test]
#[ignore = "tier tools"]
fn a_fault_at_any_call_leaves_the_old_bundle_or_the_new_one() {
    let site = Site::new();
    let tool = site.program("tool", &[&rpath(&site.lib)], "");
    succeed(
        site.bundle(&site.release(1))
            .args([&tool, Path::new("--lib-dir=lib")]),
    );
    for name in ["data/labels.txt", "lib/notes.txt", "app"] {
        write(site.at("dist").join(name), name);
    }
    let (dist, old) = (site.at("dist"), contents_of(&site.at("dist")));
    fs::rename(&dist, site.at("old")).unwrap();
    let restore = || {
        let _ = fs::remove_dir_all(&dist);
        succeed(command("cp").arg("-a").args([&site.at("old"), &dist]));
    };
    shared_library(
        &site.lib.join("libc10.so"),
        "int c10(void) { return 1; }",
        &[],
    );
    let mut bundle = site.bundle(&site.release(2));
    bundle.arg("--lib-dir=lib");
    restore();
    succeed(&mut bundle);
    let (new, mut outcomes) = (contents_of(&dist), BTreeMap::<_, u32>::new());
    let without_exchange = ["-e", "inject=renameat2:error=EINVAL"];
    for (fault, also) in [
        ("signal=KILL", &[][..]),
        ("signal=TERM", &[]),
        ("error=ENOSPC", &[]),
        ("error=EIO", &without_exchange),
    ] {
        for call in CHANGING_CALLS
            .into_iter()
            .filter(|call| also.is_empty() || *call == "rename")
        {
            for count in 1.. {
                restore();
                let Some(ran) =
                    with_fault(&site, &bundle, call, &format!("{fault}:when={count}"), also)
                else {
                    break;
                };
                let now = contents_of(&dist);
                let point = format!("{fault} at {call} {count}: {ran:?}");
                assert!(
                    now == new || now == old && ran.status != Some(0),
                    "{point}: {:?}",
                    now.keys()
                );
                *outcomes.entry((fault, now == new)).or_default() += 1;
                succeed(&mut bundle);
                assert!(
                    contents_of(&dist) == new && !site.at(".dist.torch-link-guard").exists(),
                    "{point}"
                );
            }
        }
    }
    assert!(
        outcomes.len() >= 7 && outcomes.values().sum::<u32>() > 150,
        "{outcomes:?}"
    );
}

#[test]
#[ignore = "tier tools"]
fn a_file_system_with_reflinks_gets_them_and_one_without_hard_links_gets_copies() {
    let site = Site::new();
    let mut bundle = site.bundle(&site.release(1));
    with_fault(&site, &bundle, "copy_file_range", "error=EXDEV", &[])
        .unwrap()
        .ok();
    let log = fs::read_to_string(site.at("strace.log")).unwrap();
    assert_eq!(log.matches("FICLONE").count(), 5);
    write(site.at("dist/mine"), "mine");
    let (before, date) = (contents_of(&site.at("dist")), || {
        site.at("dist/libc10.so")
            .metadata()
            .unwrap()
            .modified()
            .unwrap()
    });
    let first_date = date();
    let without_exchange = ["-e", "inject=renameat2:error=EINVAL"];
    with_fault(&site, &bundle, "linkat", "error=EPERM", &without_exchange)
        .unwrap()
        .ok();
    assert!(contents_of(&site.at("dist")) == before && date() == first_date);
    succeed(&mut bundle);
}

#[test]
#[ignore = "tier tools"]
fn a_file_that_cannot_be_opened_is_never_called_absent() {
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
