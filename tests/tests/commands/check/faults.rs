//! Each fault is first shown to be real, and then cured.

use super::*;

#[test]
fn backend_not_linked() {
    for backend in ["cuda", "hip", "xpu"] {
        let (setup, name) = (Setup::new(Some(backend)), format!("libtorch_{backend}.so"));
        let flags = [
            &format!("-ltorch_{backend}")[..],
            "-ltorch_cpu",
            &rpath(&setup.lib),
        ];
        let app = setup.app(&flags);
        assert!(!mapped(&app, &[]).unwrap().contains_key(&name));
        is_clean(check(&app).args(["--backend", "cpu"]));
        let fix = answer(&mut check(&app)).fails("backend-not-linked", &name);
        setup.app(&[&flags[..], &[fix.lines().last().unwrap()]].concat());
        assert!(mapped(&app, &[]).unwrap().contains_key(&name));
        is_clean(&mut check(&app));
    }
}

#[test]
fn libtorch_cpu_only() {
    let setup = Setup::new(None);
    let app = setup.app(&[THROUGH_LIBTORCH, &rpath(&setup.lib)]);
    assert!(!mapped(&app, &[]).unwrap().contains_key("libtorch_cuda.so"));
    let fix = answer(&mut check(&app)).fails("libtorch-cpu-only", setup.lib.to_str().unwrap());
    assert!(fix.contains("TORCH_LINK_GUARD_BACKEND=auto"));
    is_clean(check(&app).env("TORCH_LINK_GUARD_BACKEND", "auto"));
    stand_in_libtorch(&setup.torch, TORCH, Some("hip"));
    is_clean(&mut check(&app));
    answer(check(&app).args(["--backend", "cuda"])).fails("libtorch-cpu-only", "ROCm");
}

#[test]
fn libtorch_not_linked() {
    let folder = tempfile::tempdir().unwrap();
    let app = compile(
        "gcc",
        &folder.path().join("app"),
        "int main(void) { return 0; }",
        &[],
    );
    assert!(
        answer(&mut check(&app))
            .fails("libtorch-not-linked", "app")
            .contains("--backend auto")
    );
    is_clean(check(&app).args(["--backend", "auto"]));
}

#[test]
fn library_not_found() {
    let setup = Setup::cuda();
    let app = setup.app(&[KEEP_CUDA]);
    assert!(
        mapped(&app, &[]).is_none()
            && mapped(&app, &[("LD_LIBRARY_PATH", setup.lib.as_ref())]).is_some()
    );
    let refused = answer(&mut check(&app));
    assert!(
        refused
            .fails("library-not-found", "libtorch_cuda.so")
            .contains("LD_LIBRARY_PATH")
    );
    assert_eq!(
        refused.codes("error").len(),
        1,
        "libraries that are missing together have one cause"
    );
    assert!(
        refused.json["libraries"]
            .to_string()
            .contains(r#""rule":"system-folder""#)
    );
    is_clean(check(&app).env("LD_LIBRARY_PATH", &setup.lib));
    is_clean(check(&app).arg("--library-path").arg(&setup.lib));
    answer(
        check(&app)
            .env("LD_LIBRARY_PATH", &setup.lib)
            .arg("--clean-env"),
    )
    .fails("library-not-found", "libtorch");
}

#[test]
fn library_invalid() {
    let setup = Setup::cuda();
    let (app, library) = (setup.good_app(), setup.lib.join("libc10.so"));
    let whole = fs::read(&library).unwrap();
    let pointer = "version https://git-lfs.github.com/spec/v1\n".repeat(2);
    for (damaged, naming) in [
        (&whole[..whole.len() / 3], "cut short"),
        (pointer.as_bytes(), "Git LFS"),
    ] {
        write(&library, damaged);
        assert!(mapped(&app, &[]).is_none());
        answer(&mut check(&app)).fails("library-invalid", naming);
    }
    write(&library, whole);
    is_clean(&mut check(&app));
}

#[test]
fn shadowed_through_the_library_path() {
    for (version, backend) in [(TORCH, None), ("2.10.0", Some("cuda"))] {
        let setup = Setup::cuda();
        let (app, other) = (
            setup.app(&[THROUGH_LIBTORCH, &runpath(&setup.lib)]),
            setup.other(version, backend),
        );
        assert!(
            mapped(&app, &[("LD_LIBRARY_PATH", other.as_ref())]).unwrap()["libc10.so"]
                .starts_with(&other)
        );
        let refused = answer(check(&app).env("LD_LIBRARY_PATH", &other));
        let fix = refused.fails("library-shadowed", setup.lib.to_str().unwrap());
        assert!(
            fix.starts_with(&format!("remove {} from LD_LIBRARY_PATH", other.display())),
            "{fix}"
        );
        is_clean(&mut check(&app));
        setup.app(&[THROUGH_LIBTORCH, &rpath(&setup.lib)]);
        is_clean(check(&app).env("LD_LIBRARY_PATH", &other));
    }
}

#[test]
fn the_same_libtorch_on_the_library_path_is_fine_and_a_copy_only_warns() {
    let setup = Setup::cuda();
    let app = setup.app(&[KEEP_CUDA, &runpath(&setup.lib)]);
    is_clean(check(&app).env("LD_LIBRARY_PATH", &setup.lib));
    succeed(
        command("cp")
            .arg("-r")
            .arg(&setup.torch)
            .arg(setup.root.join("copy")),
    );
    answer(check(&app).env("LD_LIBRARY_PATH", setup.root.join("copy/lib")))
        .warns("library-shadowed", "copy/lib");
}

#[test]
fn shadowed_through_a_preload() {
    let setup = Setup::cuda();
    let (app, other) = (
        setup.good_app(),
        setup.other("2.10.0", None).join("libtorch_cpu.so"),
    );
    assert_eq!(
        mapped(&app, &[("LD_PRELOAD", other.as_ref())]).unwrap()["libtorch_cpu.so"],
        other
    );
    let fix = answer(check(&app).env("LD_PRELOAD", &other)).fails("library-shadowed", "2.10.0");
    assert_eq!(
        fix,
        format!(
            "remove {} from LD_PRELOAD:\n  unset LD_PRELOAD",
            other.display()
        )
    );
    is_clean(check(&app).env("LD_PRELOAD", &other).arg("--clean-env"));
    is_clean(check(&app).env("LD_PRELOAD", setup.lib.join("libtorch_cpu.so")));
}

#[test]
fn two_installs_mixed() {
    let setup = Setup::cuda();
    let other = setup.other("2.10.0", None);
    let app = setup.app(&[KEEP_CUDA, &rpath(&other), &rpath(&setup.lib)]);
    let files = mapped(&app, &[]).unwrap();
    assert!(
        files["libtorch_cpu.so"].starts_with(&other)
            && files["libtorch_cuda.so"].starts_with(&setup.lib)
    );
    let fix = answer(&mut check(&app)).fails("library-shadowed", "two installs");
    assert_eq!(fix, format!("remove {} from RPATH", other.display()));
    answer(&mut check(&app)).fails("library-shadowed", "CPU only");
    std::fs::remove_file(other.join("libtorch_cpu.so")).unwrap();
    let app = setup.app(&[KEEP_CUDA, "-lc10", &rpath(&other), &rpath(&setup.lib)]);
    assert!(mapped(&app, &[]).unwrap()["libc10.so"].starts_with(&other));
    answer(&mut check(&app)).fails("library-shadowed", "incomplete install");
    is_clean(&mut check(&setup.good_app()));
}

#[test]
fn symbol_missing() {
    let setup = Setup::cuda();
    let app = setup.good_app();
    shared_library(
        &setup.lib.join("libtorch_cpu.so"),
        "int other;",
        &[ORIGIN, "-lc10"],
    );
    assert!(mapped(&app, &[]).is_none());
    answer(&mut check(&app)).fails("symbol-missing", NUM_THREADS);
    stand_in_libtorch(&setup.torch, TORCH, Some("cuda"));
    is_clean(&mut check(&app));
}

#[test]
#[ignore = "tier main"]
fn a_cxx_program_and_an_old_libstdcxx() {
    tool("g++");
    let setup = Setup::cuda();
    let source = "#include <string>
        namespace at { int get_num_threads(); }
        int main() { try { throw std::string(at::get_num_threads(), 'x'); } catch (const std::string &) {} }";
    let flags = [
        &format!("-L{}", setup.lib.display())[..],
        KEEP_CUDA,
        &rpath(&setup.lib),
    ];
    let app = compile("g++", &setup.root.join("app"), source, &flags);
    succeed(&mut command(&app));
    is_clean(&mut check(&app));
    let script = write(
        setup.root.join("versions"),
        "GLIBCXX_3.4 { old; }; CXXABI_1.3 { };",
    );
    let old = setup.root.join("conda/lib");
    shared_library(
        &old.join("libstdc++.so.6"),
        "int old;",
        &[&format!("-Wl,--version-script={}", script.display())],
    );
    assert!(
        run(command(&app).env("LD_LIBRARY_PATH", &old))
            .stderr
            .contains("GLIBCXX_3.4.21' not found")
    );
    let fix = answer(check(&app).env("LD_LIBRARY_PATH", &old))
        .fails("symbol-version-missing", "GLIBCXX_3.4.21");
    assert!(
        fix.starts_with(&format!("remove {} from LD_LIBRARY_PATH", old.display())),
        "{fix}"
    );
}

#[test]
fn driver_missing() {
    let setup = Setup::cuda();
    // No real driver has this version, so it is missing on every machine.
    let driver = shared_library(
        &setup.root.join("driver/libcuda.so.0"),
        "int cuInit(void) { return 0; }",
        &[],
    );
    let app = setup.app(&[KEEP_CUDA, driver.to_str().unwrap(), &rpath(&setup.lib)]);
    assert!(mapped(&app, &[]).is_none());
    answer(&mut check(&app)).fails("driver-missing", "libcuda.so.0");
    is_clean(check(&app).env("LD_LIBRARY_PATH", driver.parent().unwrap()));
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_verification_unavailable() {
    tool("musl-gcc");
    let folder = tempfile::tempdir().unwrap();
    let app = compile(
        "musl-gcc",
        &folder.path().join("app"),
        "int main(void) { return 0; }",
        &[],
    );
    succeed(&mut command(&app));
    answer(&mut check(&app)).warns("loader-unknown", "musl");
}

#[test]
fn a_shadowed_libtorch_hides_no_unrelated_problem() {
    let setup = Setup::cuda();
    let gone = shared_library(&setup.root.join("hidden/libgone.so"), "int gone;", &[]);
    let app = setup.app(&[
        THROUGH_LIBTORCH,
        gone.to_str().unwrap(),
        &runpath(&setup.lib),
    ]);
    let other = setup.other("2.10.0", None);
    assert!(mapped(&app, &[("LD_LIBRARY_PATH", other.as_ref())]).is_none());
    let errors = |allowed: &str| {
        answer(
            check(&app)
                .env("LD_LIBRARY_PATH", &other)
                .args(["--allow", allowed]),
        )
        .codes("error")
        .join(" ")
    };
    assert_eq!(errors("gpu-hidden"), "library-shadowed library-not-found");
    assert_eq!(
        errors("library-shadowed"),
        "libtorch-cpu-only library-not-found"
    );
}

#[test]
fn a_plug_in_without_the_backend_is_told_how_to_say_that_it_needs_none() {
    let folder = scratch();
    let lib = cuda_stand_in(&folder.path().join("torch")).join("lib");
    let flags = [&format!("-L{}", lib.display()), "-ltorch_cpu", &rpath(&lib)];
    let source = format!("int {NUM_THREADS}(void); int main(void) {{ return {NUM_THREADS}(); }}");
    let plug_in = shared_library(&folder.path().join("ops.so"), &source, &flags);
    let program = compile("gcc", &folder.path().join("app"), &source, &flags);
    let offers_cpu = |file| {
        answer(cli("check").arg(file))
            .fails("backend-not-linked", "libtorch_cuda.so")
            .contains("--backend cpu")
    };
    assert!(offers_cpu(&plug_in) && !offers_cpu(&program));
    answer(cli("check").args(["--backend", "cpu"]).arg(&plug_in)).quiet();
}
