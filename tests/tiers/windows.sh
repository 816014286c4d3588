# shellcheck shell=bash disable=SC2154 # tests/setup sets the variables
# The real Windows wheel, NVIDIA's DLLs, and Cargo and the guard as Windows programs, under Wine.

# Debian 12's Wine 8 hangs in Cargo. This one is unpacked, and runs on the libraries that came with it.
from_wine_10() {
    from_debian_13 install -y --download-only --no-install-recommends wine wine64 "$1"
    local lib=$1/usr/lib/x86_64-linux-gnu program
    for program in "$1"/usr/lib/wine/{wine64,wineserver64}; do
        patchelf --set-interpreter "$lib/ld-linux-x86-64.so.2" --force-rpath --set-rpath "$lib" "$program"
    done
    # Its server looks for the code pages one level too deep.
    ln -s . "$1/usr/share/wine/wine"
    # The package's own script would add this DLL, marked as one of Wine's.
    cp "$1/usr/x86_64-w64-mingw32/lib/zlib1.dll" "$lib/wine/x86_64-windows"
    printf 'Wine builtin DLL\0' | dd of="$lib/wine/x86_64-windows/zlib1.dll" bs=32 seek=2 conv=notrunc,sync status=none
}

llvm_tools
system_packages mingw-w64-x86-64-dev patchelf
cross_rust
windows_wheel
cached wine-10 "Wine 10" from_wine_10
cached vc-runtime "Microsoft's C++ runtime" from_conda --platform win-64 --no-deps vc14_runtime vcomp14
cached rust-windows "Rust for a Windows host" from_conda --platform win-64 --no-deps rust{,-std-x86_64-pc-windows-msvc}=1.93.1
cached cudnn-windows "cuDNN for Windows" from_pip_for win_amd64 nvidia-cudnn-cu13==9.26.0.51
cached cuda-windows "CUDA for Windows" from_pip_for win_amd64 nvidia-cuda-{runtime,nvrtc}==13.2.86 nvidia-cublas==13.4.1.3
