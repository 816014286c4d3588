# shellcheck shell=bash disable=SC2154 # tests/setup sets the variables
# Older wheels, conda's and Debian's libtorch, models from Python, every fix, the shipping recipes and the oldest Rust.

# Unpacked, not installed: a system libtorch would change what other builds on this machine find.
from_debian() {
    private_apt "$1/packages" update
    private_apt "$1/packages" install -y --download-only --no-install-recommends libtorch-dev libopenblas0-pthread
    unpack_packages "$1"
    # Stands in for the links that the packages' scripts would make.
    mkdir -p "$1/etc/ld.so.conf.d"
    printf '%s\n' 'include /etc/ld.so.conf.d/*.conf' /usr/lib/x86_64-linux-gnu/openblas-pthread >"$1/etc/ld.so.conf"
    unshare -r /sbin/ldconfig -r "$1"
}

if ! python3 -c 'import sys; sys.exit(sys.version_info[:2] != (3, 11))'; then
    echo "error: this tier imports the wheels, so python3 must be Python 3.11" >&2
    exit 1
fi
llvm_tools
system_packages mold patchelf git util-linux qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross libpython3-dev python3-venv curl strace
cached transformers "Hugging Face's transformers" from_pip transformers==5.27.1
cached maturin "maturin" from_pip maturin==1.17.1
cached torchvision-0.29.2 "torchvision" from_pip --no-deps torchvision==0.29.2 numpy==2.4.6 pillow==13.0.0
# Beside the wheel itself, since torch-sys would compile again for a twin of it.
[[ -e $cache/wheel-$torch_version/torchvision ]] || cp -al "$cache"/torchvision-0.29.2/torchvision* "$cache/wheel-$torch_version"
cached wheel-2.5.1 "PyTorch 2.5.1 (3 GB)" from_pip_without_triton torch==2.5.1
cached torchvision-0.20.1 "torchvision for PyTorch 2.5.1" from_pip --no-deps torchvision==0.20.1 --python-version 3.11 --only-binary=:all:
cached wheel-1.13.1 "PyTorch 1.13.1 (2 GB)" from_pip torch==1.13.1 --python-version 3.11 --only-binary=:all:
cached conda-cpu-2.14.1 "conda's CPU libtorch" from_conda 'libtorch=2.14.1=cpu*'
cached conda-cuda-2.10.0 "conda's CUDA libtorch (3 GB)" from_conda 'libtorch=2.10.0=cuda130*'
cached cuda-tools "cuobjdump and the stub driver" from_conda cuda-driver-dev cuda-cuobjdump cuda-version=13
cached ptxas "NVIDIA's assembler" from_conda --no-deps cuda-nvcc-tools=13
cached rust-1.89 "the oldest supported Rust" from_conda rust=1.89
cached debian "Debian's libtorch with its dependencies" from_debian
cached openblas "OpenBLAS" from_conda libopenblas=0.3.30
cached nccl-2.27 "an older NCCL" from_pip --no-deps nvidia-nccl-cu13==2.27.7
cached cudart-12 "the CUDA 12 runtime" from_pip --no-deps nvidia-cuda-runtime-cu12==12.4.127
debian_13
gcc_10
windows_wheel
macos_wheel
