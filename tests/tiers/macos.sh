# shellcheck shell=bash disable=SC2154 # tests/setup sets the variables
# Programs for macOS, which are linked and read, and not run.

llvm_tools
cross_rust
macos_wheel
cached apple-tools "Apple's ld64 and otool" from_conda ld64_osx-arm64=956.6 cctools_impl_osx-arm64
