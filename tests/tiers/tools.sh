# shellcheck shell=bash disable=SC2154 # tests/setup sets the variables
# Other compilers and linkers, installers, injected faults and user namespaces.

llvm_tools
system_packages mold cmake pkg-config patchelf libtree git util-linux time bsdutils strace musl-tools python3-pip curl sccache
cached uv "uv" from_pip uv==0.13.15
cached zig "zig" from_pip ziglang==0.17.1
