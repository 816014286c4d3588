//! Real installs that lack a part or have a wrong one, and the same installs whole.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use torch_link_guard_loader::files::expand;
use torch_link_guard_tests::*;

#[test]
#[ignore = "tier installs"]
fn tier_installs_mkl_needs_a_kernel_library() {
    let mut shell = Shell::default();
    shell.set("CONDA", installed("conda-cpu-2.14.1"));
    shell.enter(
        "mkdir env kernels; cp -al \"$CONDA\"/lib \"$CONDA\"/share \"$CONDA\"/conda-meta env",
    );
    let flags = ["-ltorch_cpu", &rpath(&shell.at("env/lib"))];
    c_program(&shell.at("app"), &shell.at("env"), &flags, BATCHED_PRODUCT);
    shell.enter("cd env/lib; mv libmkl_def.* libmkl_mc3.* libmkl_avx* libmkl_vml_* ../../kernels");
    let fault = shell.fault("companion-missing", "./app", "check --backend cpu app");
    assert!(
        fault.commands[0].contains("--force-reinstall") && fault.commands[0].contains("/mkl-"),
        "{}",
        fault.fix
    );
    fault.mend_by_hand("install mkl", "mv kernels/* env/lib");
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_an_older_nccl_is_named_with_its_package() {
    let mut shell = Shell::default();
    shell.app_on_wheel_twin("");
    shell.set("OLD", installed("nccl-2.27"));
    shell.enter("cd site-packages; rm -r nvidia/nccl nvidia_nccl*; cp -al \"$OLD\"/* .");
    let fault = shell.fault("symbol-missing", "LD_BIND_NOW=1 ./app", "check app");
    let _ = fault
        .naming("libnccl.so.2 lacks")
        .naming("2.27.7, from the package nvidia-nccl-cu13");
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_zip_without_nvidias_libraries_is_one_problem() {
    let mut shell = Shell::default();
    shell.set("WHEEL", cuda_wheel());
    shell.write("libtorch/build-version", &format!("{TORCH}+cu132\n"));
    shell.enter("cp -al \"$WHEEL\"/lib \"$WHEEL\"/share \"$WHEEL\"/include libtorch; export LIBTORCH=\"$PWD/libtorch\"");
    let found = shell.ask("doctor --driver 999");
    assert_eq!(found.codes("error"), ["library-not-found"]);
    assert!(
        found
            .fails("library-not-found", "libnccl")
            .contains("nvidia-nccl-cu13")
    );

    // NVIDIA's Debian packages keep these two in folders that no loader searches.
    shell.set("DEBIAN", installed("debian"));
    shell.enter(
        "cp -al \"$DEBIAN\" root; export TORCH_LINK_GUARD_SYSROOT=\"$PWD/root\"
        ln \"$WHEEL\"/../nvidia/*/lib/*.so* libtorch/lib
        for name in nvshmem libcusparseLt; do
            folder=root/usr/lib/x86_64-linux-gnu/$name/12
            mkdir -p $folder; mv libtorch/lib/lib${name#lib}* $folder
        done",
    );
    shell
        .ask("doctor --driver 999")
        .fails("library-not-found", "nvshmem");
    shell.enter("cd root/usr/lib/x86_64-linux-gnu; for name in nvshmem libcusparseLt; do mv $name/12 $name/13; done");
    shell.ask("doctor --driver 999").quiet();
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_bundled_libgomp_hides_the_systems_newer_one() {
    let (mut shell, torch) = (Shell::default(), installed("wheel-1.13.1").join("torch"));
    let source = "void spin(void) {\n#pragma omp parallel\n#pragma omp for schedule(nonmonotonic: runtime)\nfor (int i = 0; i < 9; i++); }";
    shared_library(&shell.at("libown.so"), source, &["-fopenmp"]);
    c_program(
        &shell.at("app"),
        &torch,
        &[KEEP_CUDA, "-lown", ORIGIN, &rpath(&torch.join("lib"))],
        "",
    );
    shell
        .fault("symbol-version-missing", "./app", "check app")
        .naming("GOMP_5.0")
        .mend_by_commands();
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_part_that_a_later_cudnn_left_behind_is_no_fault() {
    let mut shell = Shell::default();
    shell.set("OLD", installed("wheel-2.5.1"));
    shell.set("NEW", installed(&current_wheel()));
    shell.enter("cp -al \"$OLD\"/torch \"$OLD\"/nvidia .; ln \"$NEW\"/nvidia/cudnn/lib/*tensor_ir* nvidia/cudnn/lib");
    c_program(
        &shell.at("app"),
        &shell.at("torch"),
        &[KEEP_CUDA, &rpath(&shell.at("torch/lib"))],
        "",
    );
    shell.is_sound("./app", "check app");
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_limit_on_address_space_is_named_and_crashes_nothing() {
    let (shell, torch) = (Shell::default(), cuda_wheel());
    c_program(
        &shell.at("app"),
        &torch,
        &[KEEP_CUDA, &rpath(&torch.join("lib"))],
        "",
    );
    assert_ne!(shell.run("ulimit -v 1000000; ./app").status, Some(0));
    for kibibytes in (200_000..2_500_000).step_by(100_000) {
        shell
            .run(&format!(
                "ulimit -v {kibibytes}; torch-link-guard check app"
            ))
            .refused("library-invalid", "ulimit -v");
    }
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_program_may_link_libtorchs_cudnn_itself() {
    let script = r#"let cudnn = Guard::new().link().unwrap().cudnn.unwrap().path;
        println!("cargo:rustc-link-arg=-Wl,--no-as-needed,{}", cudnn.display());"#;
    let app = Workspace::new(script, |_| cuda_wheel());
    run(&mut app.cargo("build")).quiet();
    assert_loads_cuda(&app.binary(), &app.libtorch, &[]);
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_no_library_of_a_sound_install_clashes_or_is_refused() {
    for (name, patterns) in [
        (&*current_wheel(), ["torch/*.so", "torch/lib/*.so"]),
        ("wheel-2.5.1", ["torch/*.so", "torch/lib/*.so"]),
        ("wheel-1.13.1", ["torch/*.so", "torch/lib/*.so"]),
        ("conda-cpu-2.14.1", ["bin/torch*", "lib/libtorch*.so"]),
        ("conda-cuda-2.10.0", ["bin/torch*", "lib/libtorch*.so"]),
        ("wheel-macos", ["torch/*.so", "torch/lib/*.dylib"]),
        ("wheel-windows", ["torch/*.pyd", "torch/lib/*.dll"]),
    ] {
        let files = patterns
            .map(|pattern| expand(&installed(name), pattern))
            .concat();
        let said = run(cli("check").args(["--backend", "auto"]).args(&files)).stdout;
        assert!(said.contains("at start"), "{name}: {said}");
        assert!(
            !said.contains("[symbol-clash]") && !said.contains("[library-unloadable]"),
            "{name}: {said}"
        );
    }
}

#[test]
fn a_split_cuda_build_has_a_backend() {
    let shell = Shell::default();
    let torch = stand_in_libtorch(&shell.at("torch"), "1.13.1", Some("cuda"));
    for half in ["cpp", "cu"] {
        shared_library(
            &torch.join(format!("lib/libtorch_cuda_{half}.so")),
            &format!("int {half};"),
            &[],
        );
    }
    let flags = [
        "-Wl,--no-as-needed,-ltorch_cuda_cpp,-ltorch_cuda_cu,-ltorch_cpu",
        &rpath(&torch.join("lib")),
    ];
    c_program(&shell.at("app"), &torch, &flags, "");
    let summary = shell
        .run("./app >maps; torch-link-guard check app")
        .ok()
        .stdout;
    assert!(summary.contains("libtorch with CUDA"), "{summary}");
}
