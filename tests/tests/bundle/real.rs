//! Bundles of real PyTorch.

use super::*;

#[test]
#[ignore = "tier installs"]
fn tier_installs_the_real_cuda_wheel_works_where_a_copy_of_what_ldd_lists_fails() {
    let folder = scratch();
    let torch = cuda_wheel_twin(&folder.path().join("install"));
    let site = Site {
        lib: torch.join("lib"),
        torch,
        folder,
    };
    // Both open further libraries by name, and both work without a GPU.
    let cudnn = &format!(
        r#"if (((long (*)(void)) dlsym(0, "cudnnGetVersion"))() != {}) return 2;"#,
        cudnn_number()
    );
    let nvrtc = r#"void *kernel;
        int (*create)(void **, const char *, const char *, int, void *, void *) = dlsym(0, "nvrtcCreateProgram");
        int (*compile)(void *, int, void *) = dlsym(0, "nvrtcCompileProgram");
        if (create(&kernel, "__global__ void k() {}", "k.cu", 0, 0, 0) || compile(kernel, 0, 0)) return 3;"#;
    let apps = [("start", ""), ("cudnn", cudnn), ("nvrtc", nvrtc)]
        .map(|(name, body)| site.program(name, &[&rpath(&site.lib)], body));

    let naive = site.at("naive");
    fs::create_dir(&naive).unwrap();
    let listed = succeed(command("ldd").arg(&apps[0])).stdout;
    for path in listed
        .split_whitespace()
        .map(Path::new)
        .filter(|path| path.starts_with(site.folder.path()))
    {
        fs::hard_link(path, naive.join(path.file_name().unwrap())).unwrap();
    }
    succeed(site.bundle(&apps[0]).args(&apps[1..]));
    let shipped = site.ship();

    let works_naively = apps
        .each_ref()
        .map(|app| mapped(app, &[("LD_LIBRARY_PATH", naive.as_ref())]).is_some());
    assert_eq!(works_naively, [true, false, false]);
    for name in ["start", "cudnn", "nvrtc"] {
        stands_alone(&shipped.join(name));
    }
    let image = site.at("image");
    succeed(
        command("cp")
            .arg("-al")
            .arg(installed("debian-13"))
            .arg(&image),
    );
    succeed(
        command("cp")
            .arg("-al")
            .arg(&shipped)
            .arg(image.join("app")),
    );
    for place in [
        vec![shipped.clone()],
        vec!["--sysroot".into(), image.clone(), image.join("app")],
    ] {
        let check = |gpu: &str, driver: &str| {
            answer(
                cli("check")
                    .args(&place)
                    .args(["--gpu", gpu, "--driver", driver]),
            )
        };
        check("RTX 3060", "580.65").quiet();
        // CUDA 13.2 is the first whose code this GPU runs.
        check("Jetson AGX Orin", "595").quiet();
        check("RTX 3060", "550").fails("driver-too-old", "580");
        check("GTX 1080", "580.65").fails("gpu-arch-unsupported", "sm_61");
    }
    assert!(
        shipped.join("libcusolver.so.12").exists() && !shipped.join("libtorch_python.so").exists()
    );
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_conda_libtorch_multiplies_matrices_with_the_parts_that_mkl_opens() {
    let (folder, prefix) = (scratch(), installed("conda-cpu-2.14.1"));
    let torch = folder.path().join("install");
    succeed(command("cp").arg("-al").arg(prefix).arg(&torch));
    let site = Site {
        lib: torch.join("lib"),
        torch,
        folder,
    };
    let body = r#"float two = 2, zero = 0, product; int n = 1;
        ((void (*)()) dlsym(0, "sgemm_"))("N", "N", &n, &n, &n, &two, &two, &n, &two, &n, &zero, &product, &n);
        if (product != 8) return 2;"#;
    let app = c_program(
        &site.at("app"),
        &site.torch,
        &["-ltorch_cpu", &rpath(&site.lib)],
        body,
    );
    run(&mut site.bundle(&app)).refused("libtorch-cpu-only", "app");
    assert!(
        !succeed(site.bundle(&app).args(["--backend", "cpu"]))
            .stdout
            .contains("minimum driver")
    );
    let bundled = site.ship().join("app");
    assert!(mapped(&app, &[]).is_none());
    stands_alone(&bundled);
}
