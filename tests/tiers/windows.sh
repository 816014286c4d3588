# shellcheck shell=bash disable=SC2154 # tests/setup sets the variables
# Windows programs and the real Windows wheel, under Wine.

llvm_tools
system_packages wine wine64 mingw-w64-x86-64-dev
cross_rust
windows_wheel
cached cudnn-windows "cuDNN for Windows" from_pip_for win_amd64 nvidia-cudnn-cu13==9.26.0.51
