use torch_link_guard::{Guard, Libtorch};

const PACKAGE_LOADER: &str = "src/package.cpp";

fn main() {
    let libtorch = if cfg!(feature = "drop-cuda") {
        link_by_hand()
    } else {
        Guard::new().link()
    };
    if let Some(libtorch) = libtorch {
        compile_package_loader(&libtorch);
    }
}

/// Wrong on purpose: an rpath lets the program start, but nothing keeps the GPU backend linked.
fn link_by_hand() -> Option<Libtorch> {
    let libtorch = Guard::new().verify()?;
    println!(
        "cargo:rustc-link-arg=-Wl,-rpath,{}",
        libtorch.lib_dir.display()
    );
    Some(libtorch)
}

/// tch has no binding for AOTInductor.
fn compile_package_loader(libtorch: &Libtorch) {
    let mut build = cc::Build::new();
    if let Some(cxx11_abi) = libtorch.cxx11_abi {
        build.define("_GLIBCXX_USE_CXX11_ABI", if cxx11_abi { "1" } else { "0" });
    }
    build
        .cpp(true)
        .std("c++20")
        // Both would be about libtorch's headers, and debug information is slow to make.
        .warnings(false)
        .debug(false)
        // Without it, the headers of a libtorch that was built with glog do not compile.
        .define("GLOG_USE_GLOG_EXPORT", None)
        .includes(&libtorch.include_dirs)
        .file(PACKAGE_LOADER)
        .compile("package_loader");
    println!("cargo:rerun-if-changed={PACKAGE_LOADER}");
}
