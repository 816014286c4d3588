# shellcheck shell=bash disable=SC2154 # tests/setup sets the variables
# Cross builds for aarch64, under QEMU.

system_packages qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
cross_rust
windows_wheel
macos_wheel
