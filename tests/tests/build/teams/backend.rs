//! A named GPU, and a setting that leaves its backend out.

use super::*;

const BACKEND: &str = "TORCH_LINK_GUARD_BACKEND";

#[test]
fn a_named_gpu_needs_a_backend() {
    let app = project("link();");
    run(app.cargo("build").env(BACKEND, "cpu")).quiet();
    run(app
        .cargo("build")
        .env(BACKEND, "cpu")
        .env("TORCH_LINK_GUARD_GPU", "L4"))
    .refused("backend-not-linked", BACKEND);
    app.manifest("app", &format!("{TABLE}\ngpu = ['L4']\nbackend = 'cpu'"));
    let refusal = run(&mut app.cargo("build"))
        .refused("backend-not-linked", "remove the backend from [package");
    assert!(!refusal.stderr.contains("link()"));
    app.manifest("app", &format!("{TABLE}\ngpu = ['L4']\nbackend = 'auto'"));
    run(&mut app.cargo("build")).quiet();
    let cpu_only = stand_in_libtorch(&app.path("cpu"), TORCH, None);
    run(app.cargo("build").env("LIBTORCH", cpu_only))
        .refused("backend-not-linked", "a libtorch with CUDA");
}

#[test]
fn an_override_is_a_warning_and_cannot_be_shipped_by_accident() {
    for (variable, naming) in [("cpu", BACKEND), ("", "local.toml")] {
        let app = project("link();");
        app.manifest("app", &format!("{TABLE}\ngpu = ['L4']\ndriver = '580.65'"));
        let local = app.write(
            ".torch-link-guard/local.toml",
            if variable.is_empty() {
                "backend = 'cpu'"
            } else {
                ""
            },
        );
        run(app.cargo("build").env(BACKEND, variable)).warned("backend-not-linked");
        assert!(!has_cuda(&app.binary()));
        let shipping = || bundle(&app.binary(), &app.path("dist"));
        // The variable may or may not still be set.
        for value in [variable, ""] {
            let fix = answer(shipping().env(BACKEND, value)).fails("backend-not-linked", naming);
            assert!(!fix.contains("link()"), "{fix}");
        }
        answer(shipping().args(["--backend", "cpu"])).quiet();
        answer(cli("check").arg(app.path("dist"))).quiet();

        std::fs::remove_file(local).unwrap();
        run(&mut app.cargo("build")).quiet();
        answer(&mut shipping()).quiet();
        assert!(has_cuda(&app.path("dist").join(&app.name)));
    }
}
