# shellcheck shell=bash disable=SC2154 # tests/setup sets the variables
# The real macOS wheel, with Apple's linker and otool. Nothing here runs the programs.

llvm_tools
cross_rust
macos_wheel
cached apple-tools "Apple's ld64 and otool" from_conda ld64_osx-arm64=956.6 cctools_impl_osx-arm64
