//! The recipes of docs/guide/shipping.md.

use super::*;

/// Unpacks the bundle's two layers onto a root that has only glibc, and runs the example there.
fn in_minimal_root(folder: &Path, arguments: &str) -> Ran {
    let script = format!(
        "rm -rf root; cp -al \"$0\" root; mkdir -p root/opt/app root/proc root/dev root/tmp
        cp -al dist/lib root/opt/app; tar c -C dist --exclude=./lib . | tar x -C root/opt/app
        mount --rbind /proc root/proc; mount --rbind /dev root/dev
        exec env -i \"$(PATH=$PATH:/usr/sbin command -v chroot)\" root /opt/app/example-app {arguments}"
    );
    let mut unshare = command("unshare");
    unshare.args(["-rm", "sh", "-ec", &script]);
    run(unshare.arg(installed("debian-13")).current_dir(folder))
}

fn bundle_example(folder: &Path, arguments: &str) -> Answer {
    let mut bundle = bundle("example-app".as_ref(), "dist".as_ref());
    bundle.arg("--lib-dir=lib").args(arguments.split(' '));
    answer(bundle.current_dir(folder))
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_the_example_runs_its_models_in_an_image_with_a_layer_of_libraries() {
    let scratch = folder_with_example();
    let folder = scratch.path();
    let compile = |configs: &str| {
        let program = format!(
            "x = ramp(1, 3, 32, 32); net = nn.Conv2d(3, 2, 3).eval(); expect('net.pt2', net(x))
torch._inductor.config.aot_inductor.precompile_headers = torch._inductor.config.cpp.vec_isa_ok = False
torch._inductor.aoti_compile_and_package(torch.export.export(net, (x,)), package_path='net.pt2', {configs})"
        );
        python(folder, &program);
    };
    compile("");
    python(
        folder,
        &format!("{}\n{}", torchscript::SCRIPTED, operators::MODELS),
    );
    bundle_example(folder, "--model detector.pt").fails("model-operator-missing", "torchvision::");
    assert!(!folder.join("dist").exists());

    let mut script = script(&["--model", "detector.pt"]);
    build_and_run(script.current_dir(folder), &folder.join("example-app")).ok();
    let models = "--model detector.pt --model net.pt2 --allow model-device-baked";
    bundle_example(folder, models).passes();
    let check_image = |arguments: &str| {
        let mut check = cli("check");
        check.args("--sysroot root root/opt/app".split(' '));
        answer(check.args(arguments.split(' ')).current_dir(folder))
    };

    // The root's glibc refuses a package as PyTorch compiles it by default.
    let ran = in_minimal_root(folder, "--model /opt/app/net.pt2");
    assert!(ran.stderr.contains("executable stack"), "{ran:?}");
    let for_cpu = "--allow model-device-baked";
    let fix = check_image(for_cpu).fails("library-unloadable", "executable stack");
    compile(fix.split_once(" with ").unwrap().1);
    bundle_example(folder, models).passes();

    for model in ["detector.pt", "net.pt2"] {
        let ran = in_minimal_root(folder, &format!("--model /opt/app/{model}"));
        assert_pythons_numbers(&ran, folder, model);
        assert!(ran.stdout.contains("/opt/app/lib"), "{ran:?}");
    }
    assert_eq!(in_minimal_root(folder, "--device cuda").status, Some(4));
    check_image(&format!("--gpu L4 --driver 580.65 {for_cpu}")).quiet();

    // A model that is damaged after it has been bundled is read again.
    let mut bytes = std::fs::read(folder.join("detector.pt")).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    write(folder.join("detector.pt"), bytes);
    bundle_example(folder, "--model detector.pt").fails("model-corrupt", "detector.pt");
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_deployment_for_the_cpu_leaves_the_gpus_libraries_out() {
    let scratch = scratch();
    let folder = scratch.path();
    let mut script = script(&[]);
    script.env("TORCH_LINK_GUARD_BACKEND", "cpu");
    build_and_run(&mut script, &folder.join("example-app")).ok();
    let contents = bundle_example(folder, "--backend cpu").quiet().json["contents"].take();
    let libraries = contents
        .as_array()
        .unwrap()
        .iter()
        .filter(|file| file["kind"] == "library");
    let mebibytes = libraries
        .map(|file| file["size"].as_u64().unwrap())
        .sum::<u64>()
        >> 20;
    println!("{mebibytes} MiB of libraries");
    assert!(mebibytes < 600 && !folder.join("dist/lib/libtorch_cuda.so").exists());
    assert!(row(&in_minimal_root(folder, "").ok(), "device").contains("cpu"));
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_maturin_wheel_shares_the_torch_of_the_environment() {
    let mut shell = Shell::default();
    let manifest = format!(
        "[package]\nname = 'fast'\nversion = '0.1.0'\nedition = '2024'\n[lib]\ncrate-type = ['cdylib']\n\
         [dependencies]\npyo3 = '0.30'\ntch = '{TCH}'\n\
         [build-dependencies]\ntorch-link-guard.path = {:?}\n",
        repository().join("build-helper")
    );
    shell.write("Cargo.toml", &manifest);
    shell.write("build.rs", "fn main() { torch_link_guard::link(); }");
    let module = "#[pyo3::pymodule] mod fast {
        #[pyo3::pyfunction] fn work() -> (bool, f64, i64) {
            let sum = tch::Tensor::from_slice(&[1.5, 2.0]).sum(None).double_value(&[]);
            (tch::utils::has_cudart(), sum, tch::get_num_threads().into())
        }
    }";
    shell.write("src/lib.rs", module);
    std::fs::copy(repository().join("Cargo.lock"), shell.at("Cargo.lock")).unwrap();
    shell.set("LIBTORCH", cuda_wheel());
    shell.set("CARGO_TARGET_DIR", target());
    shell.set("MATURIN", installed("maturin").join("bin/maturin"));
    shell
        .run("TORCH_LINK_GUARD_RPATH=origin:../torch/lib \"$MATURIN\" build --auditwheel skip --out wheels")
        .quiet();
    shell.enter("unset LIBTORCH; python3 -m venv env; env/bin/pip install --no-index wheels/*.whl");
    assert!(
        shell
            .run("env/bin/python -c 'import fast'")
            .stderr
            .contains("cannot open shared object")
    );

    shell.set("TORCH", installed(&current_wheel()));
    shell.enter(
        "cp -aln \"$TORCH\"/* env/lib/*/site-packages || [ -d env/lib/*/site-packages/torch ]",
    );
    // The setting that Python makes shows that both use one libtorch.
    for imports in ["torch, fast", "fast, torch"] {
        let program = format!("import {imports}; torch.set_num_threads(7); print(fast.work())");
        let ran = shell.run(&format!(
            "env -i env/bin/python -B -W ignore -c '{program}'"
        ));
        assert_eq!(ran.ok().stdout, "(True, 3.5, 7)\n");
    }
    shell.ask("check env/lib/*/site-packages/fast/*.so").quiet();
}
