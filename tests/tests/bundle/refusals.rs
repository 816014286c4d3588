//! Inputs that give no bundle.

use super::*;

#[test]
fn a_broken_input_creates_nothing() {
    let site = Site::new();
    let good = site.program("good", &[&rpath(&site.lib)], "");
    let broken = c_program(
        &site.at("broken"),
        &site.torch,
        &["-ltorch_cpu", &rpath(&site.lib)],
        "",
    );
    let text = write(site.at("text"), "text");
    let before = files::names_in(site.folder.path());
    assert_eq!(
        run(site.bundle(&good).arg(&broken))
            .refused("backend-not-linked", "broken")
            .status,
        Some(1)
    );
    assert_eq!(run(site.bundle(&good).arg(text)).status, Some(2));
    assert_eq!(files::names_in(site.folder.path()), before);
    succeed(site.bundle(&broken).args(["--backend", "cpu"]));
}

#[test]
fn a_bundle_that_reaches_outside_itself_is_rejected() {
    let mut site = Site::new();
    site.torch = stand_in_libtorch(&site.at("install/deep/torch"), TORCH, Some("cuda"));
    site.lib = site.torch.join("lib");
    // From the work folder, though not from the install, this leads to a further companion.
    let search_path = "-Wl,-rpath,$ORIGIN:$ORIGIN/../../../lure";
    shared_library(
        &site.lib.join("libtorch_cuda.so"),
        "",
        &[search_path, "-ltorch_cpu"],
    );
    shared_library(&site.lib.join("libmkl_core.so"), "", &[search_path]);
    for kernels in ["libmkl_def.so", "libmkl_vml_def.so"] {
        shared_library(&site.lib.join(kernels), "", &[]);
    }
    let lure = shared_library(&site.at("lure/libmkl_avx2.so"), "", &[]);
    let app = site.program("app", &["-lmkl_core", &rpath(&site.lib)], "");
    assert_eq!(
        run(&mut site.bundle(&app))
            .refused("library-shadowed", "outside the bundle")
            .status,
        Some(1)
    );
    assert_eq!(
        files::names_in(site.folder.path()),
        ["app", "install", "lure"]
    );
    fs::remove_file(lure).unwrap();
    succeed(&mut site.bundle(&app));
}

#[test]
fn damaged_headers_never_cause_a_panic() {
    let site = Site::new();
    let mut random = fastrand::Rng::with_seed(1);
    for flags in [vec![], vec![rpath(&site.lib)]] {
        let app = site.program(
            "app",
            &flags.iter().map(String::as_str).collect::<Vec<_>>(),
            "",
        );
        let intact = fs::read(&app).unwrap();
        for _ in 0..100 {
            let mut bytes = intact.clone();
            // The program headers and tables are at one end, and the section headers at the other.
            let at = if random.bool() {
                random.usize(..2000)
            } else {
                bytes.len() - random.usize(8..2000)
            } & !3;
            bytes[at..at + [1, 4, 8][random.usize(..3)]].fill([0, 0x7f, 0xff][random.usize(..3)]);
            let ran = run(site
                .bundle(&write(&app, bytes))
                .arg("--library-path")
                .arg(&site.lib));
            assert!(matches!(ran.status, Some(0..=2)), "at {at}: {ran:?}");
        }
    }
}
