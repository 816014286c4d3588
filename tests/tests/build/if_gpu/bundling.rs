//! `bundle --gpu-dir`, with real runs of the moved bundle.

use torch_link_guard_loader::files::names_in;

use super::*;

/// Bundles the program with these flags, moves the bundle, and deletes the install. Returns the bundled program.
fn shipped(app: &Workspace, flags: &[&str]) -> PathBuf {
    answer(bundle(&app.binary(), &app.path("dist")).args(flags)).quiet();
    fs::rename(app.path("dist"), app.path("moved")).unwrap();
    fs::remove_dir_all(&app.libtorch).unwrap();
    fs::remove_dir_all(app.path("cuda")).unwrap();
    app.path("moved").join(&app.name)
}

#[test]
fn the_gpu_part_holds_all_that_only_the_backend_needs_and_can_be_left_behind() {
    let app = built(CALL, with_cublas);
    let program = shipped(
        &app,
        &["--lib-dir=lib", "--gpu-dir=parts/g pü", "--backend=cuda"],
    );
    let (folder, part) = (app.path("moved"), app.path("moved/parts/g pü"));
    assert_eq!(
        names_in(&part),
        [
            "libcublas.so.13",
            "libcublasLt.so.13",
            BACKEND,
            "libtorch_cuda_linalg.so"
        ]
    );
    assert_loads_by_machine(&app, &program);
    assert_eq!(
        loaded(&mut on_server(&app, &program))["libcublasLt.so.13"].parent(),
        Some(&*part)
    );
    answer(cli("check").arg(&folder).arg("--trial=program")).quiet();

    fs::rename(folder.join("parts"), app.path("aside")).unwrap();
    for _ in ["absent", "a mount point with only a placeholder"] {
        loaded(&mut on_laptop(&program));
        assert_says_why(
            &mut on_server(&app, &program),
            "libtorch_cuda.so is missing",
        );
        for path in [&folder, &program] {
            let report = answer(cli("check").arg(path).arg("--trial=program")).quiet();
            assert!(
                report.json["backend"].is_null() && report.codes("note") == ["bundle-file-missing"],
                "{report:?}"
            );
            for flag in ["--gpu=L4", "--backend=cuda"] {
                answer(cli("check").arg(path).arg(flag)).fails("bundle-file-missing", "GPU part");
            }
            answer(cli("check").arg(path).env(SWITCH, " On"))
                .fails("bundle-file-missing", "will not start");
        }
        write(part.join(".gitkeep"), "");
    }
    declines(
        &mut bundle(&program, &app.path("again")),
        "without its GPU part",
    );
}

#[test]
fn a_damaged_or_foreign_gpu_part_is_refused_by_the_program_and_by_check() {
    let app = built(CALL, with_cublas);
    let program = shipped(&app, &["--gpu-dir=cuda"]);
    // The second library is opened only on first use.
    for name in ["libcublasLt.so.13", "libtorch_cuda_linalg.so"] {
        let library = app.path("moved/cuda").join(name);
        let bytes = fs::read(&library).unwrap();
        for contents in [&bytes[..bytes.len() / 3], &[&bytes[..], b"more"].concat()] {
            write(&library, contents);
            assert_says_why(
                &mut on_server(&app, &program),
                &format!("{name} is damaged"),
            );
            let report = answer(cli("check").arg(&program));
            report.fails("bundle-file-changed", name);
            assert_eq!(report.codes("error").len(), 1);
            loaded(&mut on_laptop(&program));
        }
        write(&library, bytes);
    }
    let library = app.path("moved/cuda/libcublasLt.so.13");
    let bytes = fs::read(&library).unwrap();
    // The copy on the library path does not take the place of a lost one.
    fs::remove_file(library).unwrap();
    write(app.path("driver/libcublasLt.so.13"), bytes);
    assert_says_why(
        &mut on_server(&app, &program),
        "libcublasLt.so.13 is missing",
    );
    answer(cli("check").arg(&program)).fails("bundle-file-changed", "copy the files again");
    assert!(
        answer(cli("check").arg(app.path("moved")))
            .codes("error")
            .contains(&"bundle-file-missing")
    );
}

#[test]
fn a_program_without_an_rpath_is_bundled_in_each_layout_and_keeps_no_path_of_the_install() {
    let app = Workspace::new("", with_cublas);
    app.script(
        "bindings",
        "Guard::new().load(Load::IfGpu).link_for_dependents();",
    );
    run(&mut build(&app)).quiet();
    let (dist, install) = (app.path("dist"), app.path("cuda/lib"));
    let names_install = |file: &Path| {
        fs::read(file)
            .unwrap()
            .escape_ascii()
            .to_string()
            .contains(install.to_str().unwrap())
    };
    assert!(names_install(&app.binary()));
    for (flags, folder) in [
        (&["--gpu-dir=gpu"][..], "gpu"),
        (&[], ""),
        (&["--lib-dir=lib", "--gpu-dir=lib/gpu"], "lib/gpu"),
    ] {
        answer(bundle(&app.binary(), &dist).args(flags)).quiet();
        let program = dist.join(&app.name);
        assert_loads_by_machine(&app, &program);
        assert_eq!(
            loaded(&mut on_server(&app, &program))["libcublas.so.13"],
            dist.join(folder).join("libcublas.so.13")
        );
        assert!(!names_install(&program));
    }
    assert!(!dist.join("gpu").exists());
}

#[test]
fn a_gpu_folder_that_could_not_be_left_behind_is_refused() {
    let app = built(CALL, cuda_stand_in);
    let data = write(app.path("cuda/notes.txt"), "");
    let include = format!("--include={}", data.parent().unwrap().display());
    for (flags, cause) in [
        (&["--gpu-dir=."][..], "a subfolder of its own"),
        (
            &["--gpu-dir=lib", "--lib-dir=lib/cpu"],
            "a subfolder of its own",
        ),
        (&["--gpu-dir=../cuda"], "inside the bundle"),
        (&["--gpu-dir=cuda", &include], "would be left behind"),
    ] {
        declines(bundle(&app.binary(), &app.path("dist")).args(flags), cause);
    }
    succeed(build(&app).env("TORCH_LINK_GUARD_LOAD", "always"));
    declines(
        bundle(&app.binary(), &app.path("dist")).arg("--gpu-dir=cuda"),
        "TORCH_LINK_GUARD_LOAD=if-gpu",
    );
    assert!(!app.path("dist").exists());
}
