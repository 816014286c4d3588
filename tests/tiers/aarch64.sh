# shellcheck shell=bash disable=SC2154 # tests/setup sets the variables
# Cross builds against the real aarch64 CUDA wheel, run under QEMU.

llvm_tools
system_packages qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross libstdc++6-arm64-cross
cross_rust
windows_wheel
macos_wheel
cached wheel-aarch64 "PyTorch for aarch64 (3 GB)" from_pip_without_triton "torch==$torch_version" \
    --platform=manylinux{_2_28,_2_27,_2_26,_2_25,_2_24,_2_18,2014}_aarch64
cached zlib-aarch64 "zlib for aarch64" from_conda --platform linux-aarch64 --no-deps libzlib
