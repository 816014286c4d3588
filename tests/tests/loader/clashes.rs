//! Two definitions of one symbol. What the program really calls is the oracle.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::path::{Path, PathBuf};

use torch_link_guard_tests::*;

const CLASH: &str = "symbol-clash";
const CHECK: &str = "check app";
/// A library of the program's, whose `call_own` is 0 unless its call goes astray.
const OWN: &str = "int vendored(void) { return 0; } int call_own(void) { return vendored(); }";

/// A stand-in with a copy of `vendored`. A program fails if libtorch's call of it goes astray.
fn libtorch(root: &Path, calls_it: bool) -> PathBuf {
    let result = if calls_it { "vendored()" } else { "1" };
    let source = format!(
        "int vendored(void) {{ return 1; }} int {NUM_THREADS}(void) {{ return {result}; }} {FOR_TRIAL}"
    );
    shared_library(
        &cuda_stand_in(root).join("lib/libtorch_cpu.so"),
        &source,
        &[ORIGIN, "-lc10"],
    );
    root.to_owned()
}

fn link(shell: &Shell, flags: &[&str], body: &str) {
    let (torch, search) = (shell.at("torch"), rpath(&shell.at("torch/lib")));
    c_program(
        &shell.at("app"),
        &torch,
        &[&[ORIGIN, &search, "-Wl,--no-as-needed"], flags].concat(),
        body,
    );
}

#[test]
fn libtorch_takes_the_calls_of_a_library() {
    let mut shell = Shell::default();
    libtorch(&shell.at("torch"), false);
    shared_library(&shell.at("libown.so"), OWN, &[]);
    let body = "int call_own(void); if (call_own()) return 2;";
    link(&shell, &[KEEP_CUDA, "-lown"], body);
    let flag = shell
        .fault(CLASH, "./app", CHECK)
        .naming("vendored")
        .flag("-Wl,");
    link(&shell, &[&flag, KEEP_CUDA], body);
    shell.is_sound("./app", CHECK);
}

#[test]
fn where_no_order_serves_both_the_fix_is_another() {
    let mut shell = Shell::default();
    libtorch(&shell.at("torch"), true);
    shared_library(&shell.at("libown.so"), OWN, &[]);
    let body = "int call_own(void); if (call_own()) return 2;";
    for flags in [[KEEP_CUDA, "-lown"], ["-lown", KEEP_CUDA]] {
        link(&shell, &flags, body);
        let _ = shell
            .fault(CLASH, "./app", CHECK)
            .naming("no link order works for both");
    }
    let flag = shell.fault(CLASH, "./app", CHECK).flag("-Wl,-B");
    shared_library(&shell.at("libown.so"), OWN, &[&flag]);
    link(&shell, &[KEEP_CUDA, "-lown"], body);
    shell.is_sound("./app", CHECK);
}

#[test]
fn the_program_takes_libtorchs_calls() {
    let mut shell = Shell::default();
    libtorch(&shell.at("torch"), true);
    let source = shell.write("own.c", OWN);
    link(&shell, &[source.to_str().unwrap(), KEEP_CUDA], "");
    let flag = shell.fault(CLASH, "./app", CHECK).flag("-fvisibility");
    link(&shell, &[source.to_str().unwrap(), &flag, KEEP_CUDA], "");
    shell.is_sound("./app", CHECK);
}

#[test]
fn what_is_meant_to_be_shared_is_no_clash() {
    let shell = Shell::default();
    let shared = "__attribute__((weak)) int inline_function(void) { return 1; }
        void *__libc_malloc(unsigned long); void *malloc(unsigned long size) { return __libc_malloc(size); }
        int never_called(void) { return 1; }";
    let user =
        format!("{shared} int {NUM_THREADS}(void) {{ return inline_function() && malloc(1); }}");
    shared_library(
        &cuda_stand_in(&shell.at("torch")).join("lib/libtorch_cpu.so"),
        &user,
        &["-fno-builtin"],
    );
    shared_library(&shell.at("libown.so"), shared, &[]);
    link(&shell, &["-lown", KEEP_CUDA], "");
    shell.is_sound("./app", CHECK);
}

#[test]
fn two_copies_of_an_operator_library() {
    let mut shell = Shell::default();
    let lib = cuda_stand_in(&shell.at("torch")).join("lib");
    shared_library(
        &lib.join("libc10.so"),
        "int registered; int c10(void) { return 0; }",
        &[],
    );
    let source = "extern int registered; void abort(void); __attribute__((constructor)) static void start(void) { if (registered++) abort(); }";
    let search = format!("-L{}", lib.display());
    compile(
        "gcc",
        &shell.at("one/libops.so"),
        source,
        &["-shared", "-fPIC", &search, "-lc10"],
    );
    shell.enter("cp -r one two");
    let copies =
        ["one", "two"].map(|folder| shell.at(folder).join("libops.so").display().to_string());
    link(&shell, &[KEEP_CUDA, &copies[0], &copies[1]], "");
    shell
        .fault(CLASH, "./app", CHECK)
        .mend_by_hand("a symbolic link", "ln -sf ../one/libops.so two");

    // As a repaired wheel has it.
    let renamed = shared_library(&shell.at("libops-0123abcd.so"), source, &[&search, "-lc10"]);
    link(
        &shell,
        &[KEEP_CUDA, &copies[0], renamed.to_str().unwrap()],
        "",
    );
    let _ = shell.fault(CLASH, "./app", CHECK).naming("loaded twice");
}

/// An app whose own library comes before libtorch's on the linker's command line.
fn app_with(library: &Path, libtorch: impl FnOnce(&Path) -> PathBuf, main: &str) -> Workspace {
    let (folder, name) = (library.parent().unwrap(), library.file_name().unwrap());
    let directives = format!(
        "cargo:rustc-link-search={}\ncargo:rustc-link-lib=dylib:+verbatim={}\ncargo:rustc-link-arg={}",
        folder.display(),
        name.display(),
        rpath(folder)
    );
    let app = Workspace::new(&format!("println!({directives:?}); link();"), libtorch);
    app.write("app/src/main.rs", main);
    app
}

/// Asserts that the second link, and nothing else, makes the app run.
#[track_caller]
fn assert_prevented(app: &Workspace, flags: &str) {
    run(app.cargo("build").env("RUSTFLAGS", flags)).quiet();
    assert_loads_cuda(&app.binary(), &app.libtorch, &[]);
    answer(cli("check").arg(app.binary())).quiet();
    succeed(
        app.cargo("build")
            .env("RUSTFLAGS", flags)
            .env("TORCH_LINK_GUARD_ALLOW", CLASH),
    );
    assert_eq!(mapped(&app.binary(), &[]), None, "{flags}");
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_link_prevents_both_kinds_with_every_linker() {
    let folder = scratch();
    let own = shared_library(
        &folder.path().join("libown.so"),
        "int vendored(void) { return 0; } void other(void) {}",
        &[],
    );
    let uses_library = format!(
        "unsafe extern \"C\" {{ safe fn other(); }} {}",
        MAIN.replacen('{', "{ other();", 1)
    );
    let app = app_with(&own, |root| libtorch(root, true), &uses_library);
    let defines_it = Workspace::new("link();", |root| libtorch(root, true));
    let own_copy = "#[unsafe(no_mangle)] extern \"C\" fn vendored() -> i32 { 0 }";
    defines_it.write(
        "app/src/main.rs",
        &format!(
            "{own_copy} {}",
            MAIN.replacen('{', "{ assert_eq!(vendored(), 0);", 1)
        ),
    );
    for flags in [
        "",
        "-Clink-arg=-fuse-ld=bfd",
        "-Clink-arg=-fuse-ld=gold",
        "-Clink-arg=-fuse-ld=mold",
        "-Clinker=clang",
    ] {
        assert_prevented(&app, flags);
        // Older releases of mold apply no version script to a program.
        if !flags.contains("mold") {
            assert_prevented(&defines_it, flags);
        }
    }
}

#[test]
fn a_clash_that_no_link_ends_is_a_warning() {
    let folder = scratch();
    let own = shared_library(&folder.path().join("libown.so"), OWN, &[]);
    let main = "unsafe extern \"C\" { safe fn call_own() -> i32; } fn main() { print!(\"{} {}\", call_own(), bindings::threads()); }";
    let app = app_with(&own, |root| libtorch(root, true), main);
    run(&mut app.cargo("build")).warned(CLASH);
    assert_eq!(succeed(&mut command(app.binary())).stdout, "0 0");
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_link_keeps_openblas_out_of_the_real_libtorch() {
    let folder = scratch();
    let source = format!(
        "char *openblas_get_config(void); int product(void) {{ openblas_get_config(); {BATCHED_PRODUCT} return 0; }}"
    );
    let object = compile(
        "gcc",
        &folder.path().join("product.o"),
        &source,
        &["-c", "-fPIC"],
    );
    succeed(
        command("ar")
            .arg("rs")
            .arg(folder.path().join("libproduct.a"))
            .arg(object),
    );
    let import = "#[link(name = \"product\", kind = \"static\")] unsafe extern \"C\" { safe fn product() -> i32; }";
    let main = format!(
        "{import} {}",
        MAIN.replacen('{', "{ assert_eq!(product(), 0);", 1)
    );
    let app = app_with(
        &installed("openblas").join("lib/libopenblas.so.0"),
        |_| cuda_wheel(),
        &main,
    );
    assert_prevented(&app, &format!("-L{}", folder.path().display()));
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_cuda_runtime_of_the_programs_own_is_no_fault() {
    let (shell, torch) = (Shell::default(), cuda_wheel());
    let own = installed("cudart-12").join("nvidia/cuda_runtime/lib");
    let flags = [
        &format!("{}/libcudart.so.12", own.display()),
        KEEP_CUDA,
        &rpath(&torch.join("lib")),
        &rpath(&own),
    ];
    let body = "int cudaRuntimeGetVersion(int *), version; cudaRuntimeGetVersion(&version); if (version / 1000 == 13) return 2;";
    c_program(&shell.at("app"), &torch, &flags, body);
    shell.is_sound("LD_BIND_NOW=1 ./app", CHECK);
}
