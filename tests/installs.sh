# shellcheck shell=bash
# What more than one tier installs.

# shellcheck disable=SC2154 # tests/setup sets `top`
torch_version=$(sed -n 's/^pub const TORCH: &str = "\(.*\)";$/\1/p' "$top/tests/src/current.rs")

llvm_tools() { system_packages build-essential clang lld llvm; }

cross_rust() {
    cached rust-cross "Rust for other targets" from_conda rust=1.94.0 \
        rust-std-{x86_64-pc-windows-msvc,aarch64-apple-darwin,aarch64-unknown-linux-gnu}
}

windows_wheel() { cached wheel-windows "PyTorch for Windows" from_pip_for win_amd64 "torch==$torch_version"; }

macos_wheel() { cached wheel-macos "PyTorch for macOS" from_pip_for macosx_14_0_arm64 "torch==$torch_version"; }

debian_13() { cached debian-13 "glibc 2.41" from_debian_13 download libc6 libgcc-s1; }

gcc_10() { cached gcc-10 "an old C++ compiler" from_conda gxx_impl_linux-64=10; }
