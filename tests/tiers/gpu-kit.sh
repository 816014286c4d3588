# shellcheck shell=bash disable=SC2154 # tests/setup sets the variables
# The GPU kit for PyTorch 2.11.0 and the current one, as far as the missing driver. It installs its own PyTorch.

system_packages python3 util-linux
