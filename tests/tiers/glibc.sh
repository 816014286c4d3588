# shellcheck shell=bash disable=SC2154 # tests/setup sets the variables
# The loaders of other releases of glibc.

system_packages patchelf util-linux
cached glibc-2.17 "CentOS 7's glibc" from_conda sysroot_linux-64=2.17
cached glibc-2.28 "AlmaLinux 8's glibc" from_conda sysroot_linux-64=2.28
cached glibc-2.34 "glibc 2.34" from_conda sysroot_linux-64=2.34
cached glibc-2.39 "glibc 2.39" from_conda sysroot_linux-64=2.39
debian_13
gcc_10
