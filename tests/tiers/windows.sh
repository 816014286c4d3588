# shellcheck shell=bash disable=SC2154 # tests/setup sets the variables
# Windows programs and the real Windows wheel, under Wine.

llvm_tools
system_packages wine wine64 mingw-w64-x86-64-dev
cross_rust
windows_wheel
cached cudnn-windows "cuDNN for Windows" from_pip_for win_amd64 nvidia-cudnn-cu13==9.26.0.51
cached vc-runtime "Microsoft's C++ runtime" from_conda --platform win-64 --no-deps vc14_runtime vcomp14
cached rust-windows "Rust for a Windows host" from_conda --platform win-64 --no-deps rust{,-std-x86_64-pc-windows-msvc}=1.93.1
cached wine-10 "Wine 10" from_debian_13 install -y --download-only --no-install-recommends wine wine64
cached cuda-windows "CUDA for Windows" from_pip_for win_amd64 nvidia-cuda-runtime==13.2.* nvidia-cuda-nvrtc==13.2.* nvidia-cublas==13.*
