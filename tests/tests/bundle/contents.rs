//! What goes in, and what stays behind.

use super::*;

#[test]
fn a_cdylib_brings_what_it_opens_on_demand() {
    let site = Site::new();
    // Neither has a search path, and the host program lends them none.
    shared_library(&site.lib.join("libsolver.so"), "", &[]);
    shared_library(&site.lib.join("libtorch_cuda_linalg.so"), "", &["-lsolver"]);
    let opener = "void *dlopen(const char *, int); int solve(void) { return !dlopen(\"libtorch_cuda_linalg.so\", 2); }";
    shared_library(
        &site.lib.join("libtorch_cuda.so"),
        opener,
        &[ORIGIN, "-ltorch_cpu"],
    );
    let flags = [
        "-L",
        site.lib.to_str().unwrap(),
        KEEP_CUDA,
        &rpath(&site.lib),
    ];
    let plugin = shared_library(&site.at("libplugin.so"), "", &flags);
    let source = "#include <dlfcn.h>
        int main(int count, char **words) {
            void *plugin = dlopen(words[1], RTLD_NOW);
            return !plugin || ((int (*)(void)) dlsym(plugin, \"solve\"))();
        }";
    let host = compile("gcc", &site.at("host"), source, &[]);
    succeed(&mut site.bundle(&plugin));
    let shipped = site.ship();
    assert_eq!(run(command(&host).arg(&plugin)).status, Some(1));
    succeed(command(&host).arg(shipped.join("libplugin.so")));
}

#[test]
fn the_driver_and_preloaded_libraries_stay_behind() {
    let site = Site::new();
    shared_library(&site.lib.join("libdriver_part.so"), "", &[]);
    shared_library(&site.lib.join("libcuda.so.1"), "", &["-ldriver_part"]);
    let profiler = shared_library(&site.at("libprofiler.so"), "", &[]);
    let app = site.program("app", &[&rpath(&site.lib), "-lstdc++"], "");
    assert!(
        succeed(cli("check").arg("--tree").arg(&app))
            .stdout
            .contains("libdriver_part.so")
    );
    succeed(site.bundle(&app).env("LD_PRELOAD", profiler));
    let expected = "app libc10.so libgcc_s.so.1 libstdc++.so.6 libtorch.so libtorch_cpu.so libtorch_cuda.so torch-link-guard-bundle.json";
    assert_eq!(
        files::names_in(&site.at("dist")),
        expected.split(' ').collect::<Vec<_>>()
    );
}

#[test]
fn a_hard_linked_input_is_neither_edited_nor_shared() {
    let site = Site::new();
    let app = site.program("app", &[&rpath(&site.lib)], "");
    fs::hard_link(&app, site.at("twin")).unwrap();
    fs::set_permissions(&app, fs::Permissions::from_mode(0o4555)).unwrap();
    let before = fs::read(&app).unwrap();
    succeed(&mut site.bundle(&app));
    assert!(
        fs::read(site.at("twin")).unwrap() == before
            && fs::read(site.at("dist/app")).unwrap() != before
    );
    for file in files::expand(&site.at("dist"), "*") {
        let metadata = file.metadata().unwrap();
        assert_eq!(
            (metadata.nlink(), metadata.mode() & 0o7000),
            (1, 0),
            "{}",
            file.display()
        );
    }
}

#[test]
fn two_files_may_share_a_name_only_if_they_are_equal() {
    let site = Site::new();
    let [first, second] = ["first", "second"].map(|name| {
        let folder = site.at("install").join(name);
        shared_library(&folder.join("libextra.so"), &format!("int {name};"), &[]);
        site.program(
            name,
            &[
                "-L",
                folder.to_str().unwrap(),
                "-lextra",
                &rpath(&site.lib),
                &rpath(&folder),
            ],
            "",
        )
    });
    let ran = run(site.bundle(&first).arg(&second));
    assert!(
        ran.status == Some(2)
            && ran.stderr.contains("first/libextra.so")
            && ran.stderr.contains("second/libextra.so")
    );
    assert!(!site.at("dist").exists());
    fs::copy(
        site.at("install/first/libextra.so"),
        site.at("install/second/libextra.so"),
    )
    .unwrap();
    succeed(site.bundle(&first).arg(&second));
    stands_alone(&site.ship().join("second"));
}
