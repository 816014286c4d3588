//! Settings and compilers, with torch-sys's own build script as the oracle.

use std::fs::read_to_string;

use torch_link_guard_tests::platforms::lasting;
use torch_link_guard_tests::*;

const DOCTOR: &str = "doctor --driver 999";
const BUILD: &str = "cargo check --offline";

/// A project that uses the real torch-sys. Its C++ is only preprocessed, which saves minutes.
fn project(compiler: &str) -> Shell {
    let mut shell = Shell::default();
    let manifest = format!(
        "[package]\nname = \"user\"\nedition = \"2024\"\n[dependencies]\ntorch-sys = \"{TCH}\"\n[workspace]"
    );
    shell.write("Cargo.toml", &manifest);
    shell.write(
        "Cargo.lock",
        &read_to_string(repository().join("Cargo.lock")).unwrap(),
    );
    shell.write("src/lib.rs", "");
    shell.set("CARGO_TARGET_DIR", lasting("torch-sys"));
    shell.set("TORCH_LINK_GUARD_ALLOW", "guard-not-called");
    shell.set("LIBTORCH", cuda_wheel());
    shell.enter("cargo tree --offline");
    shell.set("CXX", preprocessor(&shell, "c++", compiler));
    shell
}

fn preprocessor(shell: &Shell, name: &str, compiler: &str) -> std::path::PathBuf {
    let script = format!(
        "case \"$*\" in *libtch/*) exec '{compiler}' \"$@\" -M;; esac\nexec '{compiler}' \"$@\""
    );
    shell_script(shell.plain(name), &script)
}

pub fn libtorch_not_found(code: &str) {
    let mut shell = project("g++");
    shell.enter("export LIBTORCH=\"$LIBTORCH/lib\"");
    shell.fault(code, BUILD, DOCTOR).mend_by_commands();
    shell.write(
        ".cargo/config.toml",
        &format!(
            "[env]\nLIBTORCH = {{ value = {:?}, force = true }}",
            cuda_wheel().join("include")
        ),
    );
    let fault = shell.fault(code, BUILD, DOCTOR);
    assert_eq!(fault.commands, [""; 0]);
    fault.mend_by_hand("Cargo's configuration", "rm .cargo/config.toml");
    shell.enter("export LIBTORCH_LIB=\"$LIBTORCH\"; unset LIBTORCH");
    shell.fault(code, BUILD, DOCTOR).mend_by_commands();
}

pub fn version_mismatch(code: &str) {
    let mut shell = project("g++");
    let torch = cuda_wheel_twin(&shell.root);
    write(
        torch.join("build-version"),
        format!("{}+cu132\n", next_patch()),
    );
    write_version(&torch, &next_patch());
    shell.set("LIBTORCH", torch);
    shell.fault(code, BUILD, DOCTOR).mend_by_commands();
}

pub fn compiler_unsuitable(code: &str) {
    let old = installed("gcc-10").join("bin/x86_64-conda-linux-gnu-g++");
    let mut shell = project(old.to_str().unwrap());
    shell.set("NEWER", preprocessor(&shell, "newer-c++", "g++"));
    shell
        .fault(code, BUILD, DOCTOR)
        .naming("C++20")
        .mend_by_hand("name it in CXX", "export CXX=\"$NEWER\"");
    shell.set("CXX", "absent-c++");
    shell
        .fault(code, BUILD, DOCTOR)
        .naming("was not found")
        .mend_by_hand("name it in CXX", "export CXX=\"$NEWER\"");
}

/// Links C++ against libc10 as torch-sys would, from the same variables.
fn cxx_user(libtorch: &str, torch_sys: &str) -> (Shell, &'static str) {
    let mut shell = Shell::default();
    shell.write("main.cpp", "#include <c10/util/Exception.h>\nint main(int count, char **) { TORCH_CHECK(count, count, count); }");
    shell.write(
        "Cargo.lock",
        &format!("[[package]]\nname = \"torch-sys\"\nversion = \"{torch_sys}\"\n"),
    );
    shell.set("LIBTORCH", installed(libtorch).join("torch"));
    let build = "g++ -std=c++20 main.cpp -D_GLIBCXX_USE_CXX11_ABI=${LIBTORCH_CXX11_ABI:-1} \
        -I\"${LIBTORCH_INCLUDE:-$LIBTORCH}/include\" -L\"$LIBTORCH/lib\" -lc10";
    (shell, build)
}

pub fn abi_mismatch(code: &str) {
    let (mut shell, build) = cxx_user("wheel-2.5.1", "0.18.1");
    shell.fault(code, build, DOCTOR).mend_by_commands();

    compile("gcc", &shell.at("host"), PLUG_IN_HOST, &[]);
    let plug_in = "g++ -shared -fPIC main.cpp -o plug-in.so -I\"$LIBTORCH/include\" -L\"$LIBTORCH/lib\" \
        -Wl,--no-as-needed,-lc10,-ltorch_cuda,-rpath,\"$LIBTORCH/lib\"";
    shell.enter(plug_in);
    let fault = shell
        .fault(code, "./host ./plug-in.so", "check plug-in.so")
        .naming("c10::detail::torchCheckFail");
    let flag = fault.flag("-D");
    fault.mend_by_hand("compile plug-in.so with", &format!("{plug_in} {flag}"));
}

pub fn libtorch_conflict(code: &str) {
    let mut shell = Shell::default();
    for (folder, minor) in [("old", 10), ("new", 15)] {
        let torch = stand_in_libtorch(&shell.at(folder), &format!("2.{minor}.0"), Some("cuda"));
        write(
            torch.join("include/api.h"),
            format!("int api(void) __asm__(\"api_{minor}\");"),
        );
        shared_library(
            &torch.join("lib/libc10.so"),
            &format!("int c10, api_{minor};"),
            &[],
        );
    }
    shell.write(
        "main.c",
        "#include <api.h>\nint main(void) { return api(); }",
    );
    shell.enter("export LIBTORCH=\"$PWD/new\" LIBTORCH_INCLUDE=\"$PWD/old\"");
    let build = "gcc main.c -I\"${LIBTORCH_INCLUDE:-$LIBTORCH}/include\" -L\"$LIBTORCH/lib\" -lc10";
    shell.fault(code, build, "doctor").mend_by_commands();
}

pub fn wrong_platform(code: &str) {
    let (mut shell, build) = cxx_user("wheel-macos", &torch_sys());
    shell.set("FOR_LINUX", cuda_wheel());
    shell.fault(code, build, DOCTOR).mend_by_hand(
        "set LIBTORCH to a build for Linux",
        "export LIBTORCH=\"$FOR_LINUX\"",
    );
}
