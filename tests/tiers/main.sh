# shellcheck shell=bash disable=SC2154 # tests/setup sets the variables
# The main job, end to end, on the example's PyTorch.

# The product installs it, as it does for the example.
[[ -e $cache/wheel-$torch_version.done && -d $cache/wheel-$torch_version ]] ||
    (cd "$top/example-app" && TORCH_LINK_GUARD_CACHE=$cache cargo run --locked --quiet -p torch-link-guard-cli -- \
        setup --install-only --no-reuse --yes --backend cuda --gpu sm_86 --driver 580 >&2)
echo "wheel-$torch_version"
