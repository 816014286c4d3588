//! The folder of libraries, models, libtorch's top library, and the data of ROCm.

use super::*;

#[test]
fn the_libraries_can_have_a_folder_of_their_own() {
    for (typed, folder) in [
        ("lib", "lib"),
        ("./my libs\\gpu/", "my libs/gpu"),
        (".", ""),
    ] {
        let site = Site::new();
        let plug_in = shared_library(
            &site.at("libplugin.so"),
            "",
            &["-L", site.lib.to_str().unwrap(), KEEP_CUDA],
        );
        let app = site.program(
            "app",
            &[],
            r#"if (!dlopen("libplugin.so", RTLD_NOW)) return 2;"#,
        );
        succeed(
            site.bundle(&app)
                .arg(plug_in)
                .args(["--lib-dir", typed, "--library-path"])
                .arg(&site.lib),
        );
        let shipped = site.ship();
        let loaded = stands_alone(&shipped.join("app"));
        assert_eq!(
            loaded["libtorch_cuda.so"],
            shipped.join(folder).join("libtorch_cuda.so")
        );
        assert_eq!(loaded["libplugin.so"], shipped.join("libplugin.so"));
    }
    let site = Site::new();
    let app = site.release(1);
    for folder in ["..", "a/../..", "/lib", "a:b", "$LIB", "app", "app/lib"] {
        let ran = run(site.bundle(&app).args(["--lib-dir", folder]));
        assert!(
            ran.status == Some(2) && !site.at("dist").exists(),
            "{folder}: {ran:?}"
        );
    }
    let into = |folder: &str| {
        run(bundle(&app, "./dist/".as_ref())
            .args(["--lib-dir", folder])
            .current_dir(site.at("")))
    };
    let twice = into("dist/lib");
    assert!(twice.status == Some(2) && twice.stderr.contains("give --lib-dir lib"));
    into("lib").ok();
    assert!(site.at("dist/lib/libtorch_cuda.so").exists());
}

#[test]
fn a_plug_in_finds_libtorch_so_which_brings_in_no_backend_that_the_program_lacks() {
    for (libraries, backend) in [(KEEP_CUDA, "gpu"), ("-ltorch_cpu", "cpu")] {
        let site = Site::new();
        let plug_in = shared_library(
            &site.at("model.so"),
            "",
            &["-L", site.lib.to_str().unwrap(), "-ltorch"],
        );
        let body = format!("if (!dlopen({plug_in:?}, RTLD_NOW)) return 2;");
        let app = c_program(
            &site.at("app"),
            &site.torch,
            &[libraries, &rpath(&site.lib)],
            &body,
        );
        succeed(site.bundle(&app).args(["--backend", backend]));
        let shipped = site.ship();
        assert!(mapped(&shipped.join("app"), &[]).unwrap()["libtorch.so"].starts_with(&shipped));
        assert_eq!(shipped.join("libtorch_cuda.so").exists(), backend == "gpu");
        fs::remove_file(shipped.join("libtorch.so")).unwrap();
        assert!(mapped(&shipped.join("app"), &[]).is_none());
    }
    let site = Site::new();
    shared_library(&site.lib.join("libother.so"), "", &[]);
    shared_library(&site.lib.join("libtorch.so"), "", &[ORIGIN, "-lother"]);
    answer(&mut site.bundle(&site.release(1))).warns("companion-missing", "libother.so");
}

/// Like rocBLAS and MIOpen, each reads a file by its own path.
fn rocm_site() -> (Site, PathBuf) {
    let site = Site::new();
    fs::remove_dir_all(&site.torch).unwrap();
    stand_in_libtorch(&site.torch, TORCH, Some("hip"));
    for (name, file) in [
        ("rocblas", "rocblas/library/gfx90a.dat"),
        ("hipblaslt", "hipblaslt/library/gfx90a.co"),
        ("aotriton_v2", "aotriton.images/amd-gfx90a/flash.aks2"),
        ("MIOpen", "../share/miopen/db/gfx90a.db"),
    ] {
        write(site.lib.join(file), name);
        let source = format!(
            "#define _GNU_SOURCE\n#include <dlfcn.h>\n#include <libgen.h>\n#include <stdio.h>\n#include <string.h>
            int {name}(void) {{
                Dl_info own; char path[4096]; dladdr({name}, &own);
                sprintf(path, \"%s/{file}\", dirname(strdup(own.dli_fname)));
                return !fopen(path, \"r\");
            }}"
        );
        shared_library(&site.lib.join(format!("lib{name}.so")), &source, &[]);
    }
    let flags = [
        "-Wl,--no-as-needed,-ltorch_hip,-ltorch_cpu,-lrocblas,-lhipblaslt,-laotriton_v2,-lMIOpen",
        &rpath(&site.lib),
    ];
    let body = "int rocblas(), hipblaslt(), aotriton_v2(), MIOpen(); return rocblas() + hipblaslt() + aotriton_v2() + 4 * MIOpen();";
    let app = c_program(&site.at("app"), &site.torch, &flags, body);
    (site, app)
}

#[test]
fn a_rocm_bundle_has_the_data_that_its_libraries_read_or_says_what_it_lacks() {
    let (site, app) = rocm_site();
    let status = || run(&mut command(site.at("dist/app"))).status;
    let fix = answer(&mut site.bundle(&app)).warns("companion-missing", "share/miopen/db");
    assert!(fix.contains("--lib-dir lib") && status() == Some(4));
    assert!(site.at("dist/share/miopen/db/gfx90a.db").exists());
    let bundle = || answer(site.bundle(&app).arg("--lib-dir=lib"));
    assert_eq!(bundle().codes("warning"), ["file-unverified"]);
    assert!(status() == Some(0) && !site.at("dist/rocblas").exists());

    symlink(".", site.lib.join("rocblas/loop")).unwrap();
    assert!(run(&mut site.bundle(&app)).stderr.contains("loop of links"));
    fs::remove_dir_all(site.lib.join("rocblas")).unwrap();
    bundle().warns("companion-missing", "ROCBLAS_TENSILE_LIBPATH");
    assert_eq!(status(), Some(1));
}
