# shellcheck shell=bash disable=SC2154 # tests/setup sets the variables
# Cross builds for aarch64, under QEMU.

system_packages qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
cross_rust
windows_wheel
macos_wheel
cached wheel-aarch64 "PyTorch for aarch64 (3 GB)" from_pip "torch==$torch_version" --only-binary=:all: --python-version 3.11 \
    --platform=manylinux{_2_28,_2_27,_2_26,_2_25,_2_24,_2_18,2014}_aarch64
