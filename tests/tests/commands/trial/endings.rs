//! Each way in which the child can end, and what is left afterwards.

use std::time::Duration;

use super::*;

/// Returns a C statement that starts a daemon, which writes its process number to `file` and then sleeps.
fn daemon(file: &Path) -> String {
    format!(
        "if (!fork()) {{ daemon(0, 0); FILE *id = fopen({file:?}, \"w\"); fprintf(id, \"%d\\n\", getpid()); fclose(id); sleep(600); _exit(0); }}
        for (FILE *id; !(id = fopen({file:?}, \"r\")) || getc(id) == EOF;) usleep(1000);"
    )
}

#[track_caller]
fn wait_until(what: &str, is_done: impl Fn() -> bool) {
    let has_happened = (0..6000).any(|_| {
        is_done() || {
            std::thread::sleep(Duration::from_millis(10));
            false
        }
    });
    assert!(has_happened, "{what}");
}

#[track_caller]
fn assert_ends(file: &Path) {
    let id = std::fs::read_to_string(file).unwrap();
    let state = || std::fs::read_to_string(format!("/proc/{}/stat", id.trim()));
    wait_until("a process was left behind", || {
        !state().is_ok_and(|text| !text.contains(") Z "))
    });
}

#[test]
fn a_crash_and_an_early_exit_name_the_library_and_its_last_words() {
    let scene = Scene::new();
    for (body, ending) in [
        ("abort();", "SIGABRT"),
        ("*(volatile int *)0 = 1;", "SIGSEGV"),
        ("__builtin_trap();", "SIGILL"),
        ("exit(0);", "exit status: 0"),
        (
            "for (int i = 0; i < 1 << 20; i++) fputs(\"noise\\n\", stdout); puts(\"last words\"); exit(3);",
            "exit status: 3",
        ),
    ] {
        let verdict =
            answer(&mut scene.doctor_keeping(&format!("fputs(\"last words\\n\", stderr); {body}")));
        for naming in [ending, "last words", "libops.so"] {
            verdict.fails(FAILED, naming);
        }
        assert_eq!(
            verdict.json["trial"]["steps"],
            serde_json::json!([{"name": "start", "ok": false}])
        );
    }
    let harmless = "fputs(\"terminate called\\n\", stderr); close(1); close(2); chdir(\"/usr\"); system(\"true\"); clearenv();";
    assert_eq!(
        answer(&mut scene.doctor_keeping(harmless)).quiet().steps(),
        ON_THE_CPU
    );
}

#[test]
fn a_backend_that_does_not_register_itself_fails() {
    let scene = Scene::new();
    let flags = ["-shared", "-Wl,--no-as-needed", "-ltorch_cpu", ORIGIN];
    compile(
        "gcc",
        &scene.torch.join("lib/libtorch_cuda.so"),
        "int _ZN2at4cuda9warp_sizeEv;",
        &flags,
    );
    answer(&mut doctor(&scene.torch)).fails(FAILED, "did not register itself");
    answer(doctor(&scene.torch).args(["--trial", "off"])).quiet();
}

#[test]
fn a_libtorch_that_cannot_be_called_is_unverified() {
    let scene = Scene::new();
    let source = format!("int {NUM_THREADS}(void) {{ return 1; }}");
    shared_library(
        &scene.torch.join("lib/libtorch_cpu.so"),
        &source,
        &["-lc10", ORIGIN],
    );
    let verdict = answer(&mut doctor(&scene.torch));
    verdict.warns(UNVERIFIED, "exports no");
    assert_eq!(verdict.steps(), ["start"]);
}

#[test]
fn a_shortage_is_a_warning() {
    let scene = Scene::new();
    for (body, naming) in [
        ("raise(SIGKILL);", "killed from outside"),
        (
            "fputs(\"libgomp: Thread creation failed: Resource temporarily unavailable\", stderr); exit(1);",
            "libgomp",
        ),
        (
            "fputs(\"Found no NVIDIA driver on your system\", stderr); abort();",
            "needs a GPU",
        ),
        (
            "for (int i = 0; i < 96; i++) memset(malloc(1 << 26), 1, 1 << 26); sleep(20);",
            "4096 MiB",
        ),
    ] {
        answer(&mut scene.doctor_keeping(body)).warns(UNVERIFIED, naming);
    }
    let mut failed_allocation =
        scene.doctor_keeping("fputs(\"what(): std::bad_alloc\", stderr); abort();");
    answer(&mut failed_allocation).fails(FAILED, "C++ ABI");
    let mut limited = command("sh");
    limited
        .args(["-c", "ulimit -v 8000000 && exec \"$0\" \"$@\""])
        .arg(cli_path())
        .args(
            failed_allocation
                .get_args()
                .filter(|word| *word != "--json"),
        );
    answer(limited.env("LIBTORCH", &scene.torch).current_dir("/")).warns(UNVERIFIED, "bad_alloc");
    answer(doctor(&scene.torch).env("TMPDIR", scene.path("libops.so")))
        .warns(UNVERIFIED, "cannot write");
}

#[test]
fn a_hang_is_a_warning_and_leaves_nothing_behind() {
    let scene = Scene::new();
    let (id, temporary) = (scene.path("id"), scene.path("tmp"));
    std::fs::create_dir(&temporary).unwrap();
    let body = format!("{} signal(SIGTERM, SIG_IGN); sleep(600);", daemon(&id));
    let verdict = answer(scene.doctor_keeping(&body).env("TMPDIR", &temporary));
    verdict.warns(UNVERIFIED, "30 seconds");
    verdict.warns(UNVERIFIED, "libops.so");
    assert_ends(&id);
    assert_eq!(temporary.read_dir().unwrap().count(), 0);
}

#[test]
fn the_child_ends_when_the_command_is_killed() {
    let scene = Scene::new();
    let id = scene.path("id");
    let mut doctor = scene.doctor_keeping(&format!("{} sleep(600);", daemon(&id)));
    let mut doctor = doctor.env("TMPDIR", scene.path("")).spawn().unwrap();
    wait_until("the child did not start", || marks(&id) > 0);
    doctor.kill().and_then(|()| doctor.wait()).unwrap();
    assert_ends(&id);
    let left =
        || torch_link_guard_loader::files::expand(&scene.path(""), "torch-link-guard-trial-*");
    wait_until("the trial's folder was left behind", || left().is_empty());
}

#[test]
fn the_rules_speak_first_and_an_allowed_error_excuses_a_failure() {
    let scene = Scene::new();
    let started = scene.path("started");
    let mut doctor = scene.doctor_keeping(&format!("{} abort();", marking(&started)));
    let cpu_only = stand_in_libtorch(&scene.path("cpu"), TORCH, None);
    let verdict = answer(doctor.env("LIBTORCH", &cpu_only));
    verdict.fails("libtorch-cpu-only", "");
    assert!(marks(&started) == 0 && verdict.json["trial"]["skipped"].is_string());

    answer(
        scene
            .doctor_keeping("abort();")
            .env("LIBTORCH", cpu_only)
            .args(["--allow", "libtorch-cpu-only"]),
    )
    .fails(FAILED, "SIGABRT");

    let library = shared_library(
        &scene.path("libneedy.so"),
        "extern int absent; int *op = &absent;",
        &[],
    );
    let keeping = || {
        let mut doctor = super::doctor(&scene.torch);
        doctor.arg("--keep").arg(&library);
        doctor
    };
    answer(&mut keeping()).fails("symbol-missing", "absent");
    assert!(
        answer(keeping().args(["--allow", "symbol-missing"]))
            .quiet()
            .codes("note")
            .contains(&FAILED)
    );
}
