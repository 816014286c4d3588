# shellcheck shell=bash disable=SC2154 # tests/setup sets the variables
# Programs for macOS, which are linked and read, and not run.

llvm_tools
cross_rust
macos_wheel
