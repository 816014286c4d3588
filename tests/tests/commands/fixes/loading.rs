//! Programs that do not start, or that stop on first use.

use torch_link_guard_tests::*;

const ON_GPU: &str = "./app | grep -q libtorch_cuda";
const CHECK: &str = "check app";

/// With a twin of the real wheel, and an `app` that also runs `body`.
fn real_app(body: &str) -> Shell {
    let mut shell = Shell::default();
    let torch = shell.app_on_wheel_twin(body);
    shell.set("SITE", torch.parent().unwrap());
    shell.is_sound("./app", CHECK);
    shell
}

pub fn backend_not_linked(code: &str) {
    let mut shell = Shell::default();
    shell.set("LIB", cuda_wheel().join("lib"));
    let source = format!(
        "int {NUM_THREADS}(), system(); int main() {{ {NUM_THREADS}(); return system(\"cat /proc/$PPID/maps\"); }}"
    );
    shell.write("main.c", &source);
    let link = "gcc main.c -o app -fuse-ld=gold -L\"$LIB\" -Wl,--as-needed,-ltorch_cuda,-ltorch_cpu,-rpath,\"$LIB\"";
    shell.enter(link);
    let fault = shell.fault(code, ON_GPU, CHECK);
    let flag = fault.flag("-Wl,");
    fault.mend_by_hand("your own link arguments", &format!("{link} {flag}"));

    shell.write("ops, new/ops.c", "int operators;");
    shell.enter("gcc -shared -fPIC 'ops, new/ops.c' -o 'ops, new/libops.so'");
    let check = "check --keep 'ops, new/libops.so' app";
    let fault = shell.fault(code, "./app | grep -q libops", check);
    let kept = fault.fix.lines().last().unwrap().to_owned();
    fault.mend_by_hand("Guard::new().keep(", &format!("{link} {flag} {kept}"));
}

pub fn library_not_found(code: &str) {
    let mut shell = Shell::default();
    let torch = cuda_stand_in(&shell.at("torch"));
    c_program(&shell.at("app"), &torch, &[KEEP_CUDA], "");
    shell.set("LIBTORCH", &torch);
    shell.fault(code, ON_GPU, CHECK).mend_by_commands();

    c_program(
        &shell.at("app"),
        &torch,
        &[KEEP_CUDA, &rpath(&torch.join("lib"))],
        "",
    );
    shell.enter("unset LD_LIBRARY_PATH; mv torch moved; export LIBTORCH=\"$PWD/moved\"");
    shell
        .fault(code, ON_GPU, CHECK)
        .naming("torch/lib, which is gone")
        .mend_by_commands();
}

pub fn library_unloadable(code: &str) {
    let mut shell = Shell::default();
    shell.set("DEBIAN", installed("debian-13"));
    shell.enter("cp -al \"$DEBIAN\" root");
    compile("gcc", &shell.at("root/host"), PLUG_IN_HOST, &[]);
    let inner = shared_library(
        &shell.at("root/usr/lib/libinner.so"),
        "",
        &["-Wl,-z,execstack"],
    );
    shared_library(&shell.at("root/plug-in.so"), "", &[inner.to_str().unwrap()]);
    // The older glibc of this machine may take it, so the verdict has to come from the sysroot's.
    shell
        .fault(
            code,
            "unshare -r chroot root /host /plug-in.so",
            "check --backend auto --sysroot root root/plug-in.so",
        )
        .naming("libinner.so")
        .mend_by_commands();
}

pub fn library_shadowed(code: &str) {
    let mut shell = Shell::default();
    let torch = cuda_stand_in(&shell.at("torch"));
    stand_in_libtorch(&shell.at("cpu"), "2.10.0", None);
    c_program(
        &shell.at("app"),
        &torch,
        &[THROUGH_LIBTORCH, &runpath(&torch.join("lib"))],
        "",
    );
    shell.enter("export LD_LIBRARY_PATH=\"$PWD/mine:$PWD/cpu/lib\"");
    shell.fault(code, ON_GPU, CHECK).mend_by_commands();
    shell.run("test \"$LD_LIBRARY_PATH\" = \"$PWD/mine\"").ok();
}

pub fn symbol_clash(code: &str) {
    let (mut shell, torch, blas) = (
        Shell::default(),
        cuda_wheel(),
        installed("openblas").join("lib"),
    );
    let link = |app: &std::path::Path, first: &str| {
        let own = format!("-Wl,--no-as-needed,{}/libopenblas.so.0", blas.display());
        c_program(
            app,
            &torch,
            &[
                first,
                &own,
                KEEP_CUDA,
                &rpath(&torch.join("lib")),
                &rpath(&blas),
            ],
            BATCHED_PRODUCT,
        );
    };
    let (app, second) = (shell.at("app"), shell.at("second"));
    link(&app, "-g");
    let fault = shell.fault(code, "./app", CHECK).naming("libopenblas");
    link(&second, &fault.flag("-Wl,"));
    fault.mend_by_hand("start the libraries with", "mv second app");
}

pub fn symbol_version_missing(code: &str) {
    let mut shell = Shell::default();
    let torch = cuda_stand_in(&shell.at("torch"));
    let library = |folder: &str, version: &str| {
        let script = write(shell.plain("versions"), format!("{version} {{ *; }};"));
        let path = shell.at(folder).join("libnvJitLink.so.13");
        shared_library(
            &path,
            "void jit(void) {}",
            &[&format!("-Wl,--version-script={}", script.display())],
        )
    };
    library("toolkit", "JIT_1");
    let own = library("torch/lib", "JIT_2");
    c_program(
        &shell.at("app"),
        &torch,
        &[
            KEEP_CUDA,
            own.to_str().unwrap(),
            &runpath(&torch.join("lib")),
        ],
        "void jit(void); jit();",
    );
    shell.enter("export LD_LIBRARY_PATH=\"$PWD/toolkit\"");
    shell.fault(code, ON_GPU, CHECK).mend_by_commands();
}

pub fn companion_missing(code: &str) {
    let mut shell = real_app(
        "int (*create)() = dlsym(RTLD_DEFAULT, \"nvrtcCreateProgram\"), (*compile)() = dlsym(RTLD_DEFAULT, \"nvrtcCompileProgram\");
        void *source;
        if (create(&source, \"\", \"empty.cu\", 0, NULL, NULL) || compile(source, 0, NULL)) return 2;",
    );
    // As in the official zips before 2.12.
    shell
        .enter("cd \"$SITE\"/nvidia/cu13/lib; mv libnvrtc-builtins.so.[0-9]* libnvrtc-builtins.so");
    shell
        .fault(code, "./app", CHECK)
        .naming("ln -s")
        .mend_by_commands();
}

pub fn cudnn_version_mismatch(code: &str) {
    let mut shell = real_app(
        "long (*version)(void) = dlsym(RTLD_DEFAULT, \"cudnnGetVersion\"); if (version() < 92000) return 2;",
    );
    shell.set(
        "LD_PRELOAD",
        installed("wheel-2.5.1").join("nvidia/cudnn/lib/libcudnn.so.9"),
    );
    shell.fault(code, "./app", CHECK).mend_by_commands();
}

pub fn driver_stub(code: &str) {
    // 34 is CUDA_ERROR_STUB_LIBRARY.
    let mut shell = real_app(
        "void *driver = dlopen(\"libcuda.so.1\", RTLD_NOW);
        if (driver && ((int (*)(int))dlsym(driver, \"cuInit\"))(0) == 34) return 2;",
    );
    shell.set("TOOLS", installed("cuda-tools"));
    shell.enter("mkdir toolkit; cp \"$TOOLS\"/targets/*/lib/stubs/libcuda.so toolkit/libcuda.so.1; export LD_LIBRARY_PATH=\"$PWD/toolkit\"");
    shell.fault(code, "./app", CHECK).mend_by_commands();
}
