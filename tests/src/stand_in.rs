//! Small Linux libraries with the shape of libtorch, and C programs that link them.

use std::path::{Path, PathBuf};

use crate::{TORCH, command, succeed, write};

/// `at::get_num_threads()`, which the real libtorch_cpu exports too.
pub const NUM_THREADS: &str = "_ZN2at15get_num_threadsEv";
/// Link arguments that keep the CUDA backend, on any linker.
pub const KEEP_CUDA: &str = "-Wl,--no-as-needed,-ltorch_cuda,-ltorch_cpu";
/// Link arguments that reach the backend only through the top library.
pub const THROUGH_LIBTORCH: &str = "-Wl,--no-as-needed,-ltorch,-ltorch_cpu";
pub const ORIGIN: &str = "-Wl,--disable-new-dtags,-rpath,$ORIGIN";

/// What a trial calls in libtorch_cpu. This `torch::jit::load` accepts every file, so a stand-in passes without computing.
pub const FOR_TRIAL: &str = "
    static char placeholder;
    static void *hooks = &placeholder;
    void **_ZN2at6detail12getCUDAHooksEv(void) { return &hooks; }
    void **_ZN2at6detail11getXPUHooksEv(void) { return &hooks; }
    void _ZN5torch3jit4loadERKSsSt8optionalIN3c106DeviceEEb(void) {}";
/// Has a stand-in backend register itself.
const REGISTRATION: &str = "
    static char real_hooks;
    void **_ZN2at6detail12getCUDAHooksEv(void) __attribute__((weak));
    __attribute__((constructor)) static void register_hooks(void) {
        if (_ZN2at6detail12getCUDAHooksEv) *_ZN2at6detail12getCUDAHooksEv() = &real_hooks;
    }";

/// A body for [`c_program`]. libtorch hands this product to a function that only MKL has.
pub const BATCHED_PRODUCT: &str = "
    int aoti_torch_create_tensor_from_blob(), aoti_torch_cpu_bmm_out();
    static double numbers[3][4][64][64];
    long sizes[] = {4, 64, 64}, strides[] = {64 * 64, 64, 1};
    void *tensors[3];
    for (int i = 0; i < 64; i++) numbers[0][3][0][i] = 3, numbers[1][3][i][0] = 1;
    for (int i = 0; i < 3; i++) aoti_torch_create_tensor_from_blob(numbers[i], 3L, sizes, strides, 0L, 7, 0, 0, tensors + i);
    aoti_torch_cpu_bmm_out(tensors[2], tensors[0], tensors[1]);
    if (numbers[2][3][0][0] != 192) return 2;";

/// A program that opens the library in its first argument.
pub const PLUG_IN_HOST: &str = "#include <dlfcn.h>\n#include <stdio.h>
    int main(int count, char **words) { return !dlopen(words[1], RTLD_NOW) && puts(dlerror()); }";

pub fn rpath(folder: &Path) -> String {
    format!("-Wl,--disable-new-dtags,-rpath,{}", folder.display())
}

pub fn runpath(folder: &Path) -> String {
    format!("-Wl,--enable-new-dtags,-rpath,{}", folder.display())
}

/// Compiles C source with `compiler`, which may be a cross compiler.
pub fn compile(compiler: &str, output: &Path, source: &str, flags: &[&str]) -> PathBuf {
    let folder = tempfile::tempdir().unwrap();
    // Creates the folder, and unlinks any earlier file instead of writing through it.
    std::fs::remove_file(write(output, "")).unwrap();
    let mut compiler = command(compiler);
    succeed(
        compiler
            .arg(write(folder.path().join("source.c"), source))
            .arg("-o")
            .arg(output)
            .arg("-L")
            .arg(output.parent().unwrap())
            .args(flags),
    );
    output.to_owned()
}

/// A library whose SONAME is its file name. Every library named in `flags` becomes needed.
/// A library with a backend's name registers itself, as the real one does.
pub fn shared_library(path: &Path, source: &str, flags: &[&str]) -> PathBuf {
    shared_library_by("gcc", path, source, flags)
}

pub fn shared_library_by(compiler: &str, path: &Path, source: &str, flags: &[&str]) -> PathBuf {
    let soname = format!(
        "-Wl,-soname,{}",
        path.file_name().unwrap().to_string_lossy()
    );
    let is_backend = ["cuda", "hip", "xpu"]
        .iter()
        .any(|name| path.ends_with(format!("libtorch_{name}.so")));
    let registration = if is_backend { REGISTRATION } else { "" };
    compile(
        compiler,
        path,
        &format!("{source}\n{registration}"),
        &[&["-shared", "-fPIC", &soname, "-Wl,--no-as-needed"], flags].concat(),
    )
}

/// A libtorch at `root`. `backend` is `cuda`, `hip` or `xpu`. As in the real one, nothing refers to it.
pub fn stand_in_libtorch(root: &Path, version: &str, backend: Option<&str>) -> PathBuf {
    stand_in_libtorch_by("gcc", root, version, backend)
}

/// Makes `folder` hold a library with the name of NVIDIA's driver, and returns it. The library ends any program that
/// initialises it.
pub fn stand_in_driver(folder: &Path) -> PathBuf {
    let source = "void abort(void); int cuInit(unsigned flags) { abort(); }";
    shared_library(&folder.join("libcuda.so.1"), source, &[]);
    folder.to_owned()
}

pub fn cuda_stand_in(root: &Path) -> PathBuf {
    stand_in_libtorch(root, TORCH, Some("cuda"))
}

pub fn stand_in_libtorch_by(
    compiler: &str,
    root: &Path,
    version: &str,
    backend: Option<&str>,
) -> PathBuf {
    let library = |stem: &str, source: &str, flags: &[&str]| {
        shared_library_by(
            compiler,
            &root.join(format!("lib/lib{stem}.so")),
            source,
            &[&[ORIGIN], flags].concat(),
        );
    };
    // Each version gets its own code, as real ones do.
    let threads = version.bytes().fold(0, |hash: u32, byte| {
        (hash * 31 + u32::from(byte)) % 1_000_003
    }) + 1;
    library("c10", "int c10(void) { return 0; }", &[]);
    library(
        "torch_cpu",
        &format!(
            "int c10(void); int {NUM_THREADS}(void) {{ return c10() + {threads}; }} {FOR_TRIAL}"
        ),
        &["-lc10"],
    );
    let link_backend = backend.map(|backend| {
        let source =
            format!("int {NUM_THREADS}(void); int _ZN2at4cuda9warp_sizeEv(void) {{ return {NUM_THREADS}(); }}");
        library(&format!("torch_{backend}"), &source, &["-ltorch_cpu"]);
        format!("-ltorch_{backend}")
    });
    library(
        "torch",
        "",
        &["-ltorch_cpu", link_backend.as_deref().unwrap_or("-lc10")],
    );
    write_version(root, version);
    write(
        root.join("include/torch/csrc/api/include/torch/torch.h"),
        "",
    );
    root.to_owned()
}

pub fn write_version(root: &Path, version: &str) {
    write(
        root.join("share/cmake/Torch/TorchConfigVersion.cmake"),
        format!("set(PACKAGE_VERSION \"{version}\")\n"),
    );
}

/// Uses one libtorch_cpu symbol, runs `body`, and prints its own memory map.
pub fn c_program(path: &Path, torch: &Path, flags: &[&str], body: &str) -> PathBuf {
    let source = format!(
        r#"#define _GNU_SOURCE
        #include <dlfcn.h>
        #include <stdio.h>
        int {NUM_THREADS}(void);
        int main(void) {{
            if ({NUM_THREADS}() < 1) return 1;
            {body}
            FILE *maps = fopen("/proc/self/maps", "r");
            for (int c; (c = getc(maps)) != EOF;) putchar(c);
        }}"#
    );
    let search = format!("-L{}", torch.join("lib").display());
    // gold does not read the dependencies of the libraries, which takes GNU ld seconds.
    compile(
        "gcc",
        path,
        &source,
        &[&["-fuse-ld=gold", &search, "-Wl,--as-needed"], flags].concat(),
    )
}

/// A libtorch that tells its CUDA and its kernels as the real one does.
pub fn libtorch(root: &Path, version: &str, cuda: &str, kernels: &str) -> PathBuf {
    stand_in_libtorch(root, version, Some("cuda").filter(|_| !cuda.is_empty()));
    write(
        root.join("version.py"),
        format!("__version__ = '{version}'\ncuda = '{cuda}'\n"),
    );
    let flags: String = kernels
        .split(' ')
        .map(|own| format!("code=sm_{own};"))
        .collect();
    write(
        root.join("include/ATen/cuda/CUDAConfig.h"),
        format!("#define NVCC_FLAGS_EXTRA \"{flags}\""),
    );
    root.to_owned()
}
