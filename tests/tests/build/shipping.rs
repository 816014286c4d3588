//! Relocatable builds, the start-up check, and C++ beside or without Rust.

use std::path::{Path, PathBuf};

use torch_link_guard_tests::*;

fn copy(from: &Path, to: &Path) -> PathBuf {
    std::fs::create_dir_all(to.parent().unwrap()).unwrap();
    succeed(command("cp").arg("-a").args([from, to]));
    to.to_owned()
}

#[test]
fn an_origin_rpath_is_verified_before_its_folder_exists() {
    let app = Workspace::new(
        r#"Guard::new().rpath(Rpath::Origin("../lib".into())).link();"#,
        cuda_stand_in,
    );
    succeed(&mut app.cargo("build"));
    let shipped = copy(&app.binary(), &app.path("shipped/bin/app"));
    assert!(
        mapped(&shipped, &[]).is_none(),
        "it still knows the install"
    );
    assert!(
        answer(cli("check").arg(&shipped))
            .fails("library-not-found", "libtorch_cpu.so")
            .contains("shipped/bin/../lib")
    );
    copy(&app.libtorch.join("lib"), &app.path("shipped/lib"));
    assert!(mapped(&shipped, &[]).unwrap()["libtorch_cuda.so"].starts_with(app.path("shipped")));
    let extra = shared_library(&app.path("hidden/libextra.so"), "int extra;", &[]);
    run(app.cargo("rustc").args([
        "--",
        &format!("-Clink-arg=-Wl,--no-as-needed,{}", extra.display()),
    ]))
    .refused("library-not-found", "libextra.so");

    succeed(app.cargo("build").env("TORCH_LINK_GUARD_RPATH", "none"));
    assert!(
        !succeed(command("readelf").arg("-d").arg(app.binary()))
            .stdout
            .contains("PATH")
    );
    assert!(
        mapped(
            &app.binary(),
            &[("LD_LIBRARY_PATH", app.libtorch.join("lib").as_os_str())]
        )
        .unwrap()
        .contains_key("libtorch_cuda.so")
    );
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_python_extension_finds_the_wheel_beside_it() {
    let wheel = cuda_wheel();
    let app = Workspace::new("link();", |_| wheel);
    app.manifest("app", "[lib]\ncrate-type = [\"cdylib\"]\n");
    let module = r#"
        unsafe extern "C" {
            fn PyModuleDef_Init(definition: *mut usize) -> *mut usize;
        }
        #[unsafe(no_mangle)]
        pub extern "C" fn PyInit_fast() -> *mut usize {
            assert!(bindings::threads() > 0);
            // A PyModuleDef with a reference count and a name.
            let definition = Box::leak(Box::new([1, 0, 0, 0, 0, c"fast".as_ptr() as usize, 0, 0, 0, 0, 0, 0, 0]));
            unsafe { PyModuleDef_Init(definition.as_mut_ptr()) }
        }"#;
    app.write("app/src/lib.rs", module);
    let build = succeed(
        app.cargo("build")
            .arg("--lib")
            .env("TORCH_LINK_GUARD_RPATH", "origin:torch/lib"),
    );
    assert!(!build.stderr.contains("warning"), "{}", build.stderr);
    let site = app.path("site-packages");
    copy(
        &app.output_folder("debug")
            .join(format!("lib{}.so", app.name)),
        &site.join("fast.so"),
    );
    let import = || {
        run(command("python3")
            .args(["-c", "import fast; print(open('/proc/self/maps').read())"])
            .env("PYTHONPATH", &site))
    };
    assert!(import().stderr.contains("cannot open shared object file"));
    let beside = cuda_wheel_twin(&app.path(""));
    assert!(
        import()
            .ok()
            .stdout
            .contains(beside.join("lib/libtorch_cuda.so").to_str().unwrap())
    );
}

#[test]
fn the_start_up_check_names_a_swapped_libtorch() {
    let app = Workspace::new("Guard::new().rpath(Rpath::None).link();", cuda_stand_in);
    let main = r#"#![forbid(unsafe_code)] #![deny(warnings)]
        fn main() -> Result<(), Box<dyn std::error::Error>> {
            include!(env!("TORCH_LINK_GUARD_STARTUP"))?;
            assert!(bindings::threads() > 0);
            Ok(())
        }"#;
    app.write("app/src/main.rs", main);
    succeed(&mut app.cargo("build"));
    let start = |folder: &Path| run(command(app.binary()).env("LD_LIBRARY_PATH", folder));
    start(&app.libtorch.join("lib")).ok();
    let other = stand_in_libtorch(&app.path("other"), "2.10.0", Some("cuda")).join("lib");
    let swapped = start(&other);
    assert!(
        swapped.status == Some(1)
            && swapped
                .stderr
                .contains("other/lib/libtorch_cpu.so was loaded, which is 2.10.0"),
        "{swapped:?}"
    );
    // Outside its install a library shows no version, and may have been stripped.
    assert!(
        start(&copy(&other, &app.path("flat-other")))
            .stderr
            .contains("a different build")
    );
    let flat = copy(&app.libtorch.join("lib"), &app.path("flat"));
    succeed(command("strip").arg(flat.join("libtorch_cpu.so")));
    start(&flat).ok();

    app.script("app", "Guard::new().verification(Verify::Off).verify();");
    succeed(&mut app.cargo("build"));
    assert!(
        start(&flat)
            .stderr
            .contains("[backend-not-linked] libtorch_cuda is not loaded")
    );
    app.script("app", "");
    assert!(
        run(&mut app.cargo("build"))
            .stderr
            .contains("`TORCH_LINK_GUARD_STARTUP` not defined")
    );
    app.write("app/src/main.rs", MAIN);
    succeed(&mut app.cargo("build"));
    start(&other).ok();
}

#[test]
#[ignore = "tier main"]
fn a_crate_without_torch_sys_compiles_its_own_cpp() {
    let wheel = cuda_wheel();
    let script = r#"
        let libtorch = Guard::new().link().unwrap();
        assert!(libtorch.cudnn.unwrap().include_dir.unwrap().join("cudnn.h").exists());
        cc::Build::new().cpp(true).std("c++20").warnings(false).includes(&libtorch.include_dirs)
            .define("_GLIBCXX_USE_CXX11_ABI", if libtorch.cxx11_abi.unwrap() { "1" } else { "0" })
            .file("src/own.cpp").compile("own");"#;
    let app = Workspace::new(script, |_| wheel);
    let guard = format!(
        "torch-link-guard = {{ path = {:?} }}",
        repository().join("build-helper")
    );
    app.write("app/Cargo.toml", &format!("[package]\nname = {:?}\nversion = \"0.1.0\"\nedition = \"2024\"\n[build-dependencies]\ncc = \"1\"\n{guard}\n", app.name));
    let source = "#include <ATen/detail/CUDAHooksInterface.h>\nextern \"C\" bool has_cudart() { return at::detail::getCUDAHooks().hasCUDART(); }\n";
    app.write("app/src/own.cpp", source);
    app.write(
        "app/src/main.rs",
        "unsafe extern \"C\" { safe fn has_cudart() -> bool; } fn main() { print!(\"{}\", has_cudart()); }",
    );
    // GNU ld is the one that minds the order of libraries.
    succeed(
        app.cargo("build")
            .env("RUSTFLAGS", "-Clink-arg=-fuse-ld=bfd"),
    );
    assert_eq!(succeed(command(app.binary()).env_clear()).stdout, "true");
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_the_cmake_recipe_fails_a_build_that_lost_the_backend() {
    tool("cmake");
    let folder = scratch();
    let lib = cuda_stand_in(&folder.path().join("libtorch")).join("lib");
    write(
        folder.path().join("main.cpp"),
        "namespace at { int get_num_threads(); } int main() { return at::get_num_threads() < 1; }",
    );
    let build = |libraries: &str| {
        let recipe = repository().join("docs/recipes/TorchLinkGuard.cmake");
        let project = format!(
            "cmake_minimum_required(VERSION 3.18)\nproject(app CXX)\nadd_executable(app main.cpp)\n\
             target_link_directories(app PRIVATE {lib:?})\ntarget_link_libraries(app PRIVATE {libraries})\ninclude({recipe:?})\ntorch_link_guard(app)\n"
        );
        write(folder.path().join("CMakeLists.txt"), project);
        let program_path = format!(
            "-DCMAKE_PROGRAM_PATH={}",
            cli_path().parent().unwrap().display()
        );
        succeed(
            command("cmake")
                .args(["-S.", "-Bbuild", &program_path])
                .current_dir(folder.path()),
        );
        let cmake = || {
            run(command("cmake")
                .args(["--build", "build"])
                .current_dir(folder.path()))
        };
        [cmake(), cmake()]
    };
    for ran in build("-Wl,--as-needed torch_cuda torch_cpu") {
        ran.refused("backend-not-linked", "libtorch_cuda.so");
    }
    for ran in build("-Wl,--no-as-needed torch_cuda torch_cpu") {
        ran.ok();
    }
}

#[test]
fn completions_name_the_flags() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert!(
            succeed(cli("completions").arg(shell))
                .stdout
                .contains("clean-env"),
            "{shell}"
        );
    }
}
