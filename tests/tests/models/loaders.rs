//! The oracle: C++ programs that really call `torch::jit::load`.

use super::*;

/// One loader that has only libtorch, and one that has torchvision's operators too.
pub fn programs() -> [PathBuf; 2] {
    let folder = shared_folder("model-loaders", build);
    ["load", "load-vision"].map(|name| folder.join(name))
}

fn build(folder: &Path) {
    let (torch, object) = (cuda_wheel(), folder.join("load.o"));
    succeed(
        cxx(&torch)
            .arg("-c")
            .arg(source("load.cpp"))
            .arg("-o")
            .arg(&object),
    );
    let search = |folder: &Path| [format!("-L{}", folder.display()), rpath(folder)];
    let link = |name: &str, flags: &[&str]| {
        // gold does not read the dependencies of the libraries, which takes GNU ld seconds.
        succeed(
            command("g++")
                .arg(&object)
                .args(search(&torch.join("lib")))
                .args(["-fuse-ld=gold", KEEP_CUDA, "-lc10"])
                .args(flags)
                .arg("-o")
                .arg(folder.join(name)),
        );
    };
    let [at_link, at_run] = search(&installed("torchvision-0.29.2").join("torchvision"));
    link("load", &[]);
    link("load-vision", &[&at_link, &at_run, "-l:_C_stable.so"]);
}

/// For each model, nothing if it loads, or else the first line of libtorch's error.
pub fn load(loader: &Path, models: &[PathBuf]) -> Vec<Result<(), String>> {
    let printed = succeed(command(loader).args(models)).stdout;
    assert_eq!(printed.lines().count(), models.len(), "{printed}");
    let outcome = |line: &str| match line.split_once("\tfailed\t") {
        Some((_, error)) => Err(error.to_owned()),
        None => Ok(()),
    };
    printed.lines().map(outcome).collect()
}
