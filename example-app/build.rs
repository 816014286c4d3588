use torch_link_guard::Guard;

fn main() {
    if cfg!(feature = "drop-cuda") {
        link_by_hand();
    } else {
        torch_link_guard::link();
    }
}

/// Wrong on purpose: an rpath lets the program start, but nothing keeps the GPU backend linked.
fn link_by_hand() {
    if let Some(libtorch) = Guard::new().verify() {
        println!(
            "cargo:rustc-link-arg=-Wl,-rpath,{}",
            libtorch.lib_dir.display()
        );
    }
}
