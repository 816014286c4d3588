# shellcheck shell=bash
# The download cache of the tests, which `setup` and the example use too. It lies outside the checkout, at
# a fixed path, because torch-sys compiles again whenever the text of LIBTORCH changes.

cache=${TORCH_LINK_GUARD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/torch-link-guard}
[[ $cache == /* ]] || cache=$PWD/$cache

# cached NAME DESCRIPTION COMMAND...: runs COMMAND with the folder to fill, unless an earlier run finished.
cached() {
    local folder=$cache/$1 description=$2
    shift 2
    [[ -e $folder.done && -d $folder ]] && return
    echo "Downloading $description into $folder." >&2
    rm -rf "$folder" "$folder.done"
    mkdir -p "$cache"
    "$@" "$folder"
    touch "$folder.done"
}

# from_pip ARGUMENT... FOLDER
from_pip() {
    if ! python3 -m pip --version >/dev/null 2>&1; then
        echo "error: this needs Python 3.11 or later with pip (on Debian and Ubuntu: apt install python3-pip)" >&2
        return 1
    fi
    # pip unpacks into the temporary folder, which is often too small for PyTorch.
    mkdir -p "$cache/scratch"
    TMPDIR=$cache/scratch python3 -m pip install --no-compile --no-cache-dir "${@:1:$#-1}" --target "${!#}" >&2
}
