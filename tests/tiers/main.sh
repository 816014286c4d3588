# shellcheck shell=bash disable=SC2154 # tests/setup sets the variables
# The main job, end to end, on the example's PyTorch.

# The product installs it, as it does for the example.
[[ -e $cache/wheel-$torch_version.done ]] ||
    (cd "$top/example-app" && TORCH_LINK_GUARD_CACHE=$cache cargo run --locked --quiet -p torch-link-guard-cli -- \
        setup --install-only --no-reuse --yes --backend cuda --gpu sm_86 --driver 580 >&2)
echo "wheel-$torch_version"
cached torchvision-0.29.2 "torchvision" from_pip --no-deps torchvision==0.29.2 numpy==2.4.6 pillow==13.0.0
# Beside the wheel itself, since torch-sys would compile again for a twin of it.
[[ -e $cache/wheel-$torch_version/torchvision ]] || cp -al "$cache"/torchvision-0.29.2/torchvision* "$cache/wheel-$torch_version"
