# shellcheck shell=bash
# The download cache of the tests, which is not that of `setup`: tests change and delete what is in it. It lies
# outside the checkout, at a fixed path, because torch-sys compiles again whenever the text of LIBTORCH changes.

cache=${TORCH_LINK_GUARD_TEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/torch-link-guard-tests}
[[ $cache == /* ]] || cache=$PWD/$cache

# cached NAME DESCRIPTION COMMAND...: runs COMMAND with the folder to fill, unless an earlier run of the same
# command finished. Prints NAME.
cached() {
    local folder=$cache/$1 description=$2
    echo "$1"
    shift 2
    mkdir -p "$cache/scratch"
    (
        flock 9
        [[ -e $folder.done && -d $folder && $(<"$folder.done") == "$*" ]] && exit
        echo "Installing $description into $folder."
        rm -rf "$folder" "$folder.done"
        "$@" "$folder" 9>&-
        echo "$*" >"$folder.done"
    ) 9>"$folder.turn" >&2
}

# from_pip ARGUMENT... FOLDER
from_pip() {
    if ! python3 -m pip --version >/dev/null 2>&1; then
        echo "error: this needs Python with pip (on Debian and Ubuntu: apt install python3-pip)" >&2
        return 1
    fi
    # pip unpacks into the temporary folder, which is often too small for PyTorch.
    PIP_ROOT_USER_ACTION=ignore PIP_DISABLE_PIP_VERSION_CHECK=1 TMPDIR=$cache/scratch \
        python3 -m pip install --quiet --no-compile --no-cache-dir "${@:1:$#-1}" --target "${!#}"
}

# from_pip_for PLATFORM ARGUMENT... FOLDER: just the named wheels, for any system.
from_pip_for() {
    from_pip --no-deps --only-binary=:all: --python-version 3.11 --platform "$@"
}

# from_pip_without_triton ARGUMENT... FOLDER: a PyTorch with its NVIDIA libraries, less a gigabyte that only Python uses.
from_pip_without_triton() {
    from_pip --only-binary=:all: --python-version 3.11 "$@"
    rm -rf "${!#}"/triton*
}

# from_conda ARGUMENT... FOLDER
from_conda() {
    local conda
    if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
        echo "error: this tier needs micromamba, mamba or conda on PATH: see https://mamba.readthedocs.io" >&2
        return 1
    fi
    # Conda's own cache would keep a second copy, where nobody looks for it.
    local packages=$cache/scratch/conda-$$
    CONDA_PKGS_DIRS=$packages CONDA_OVERRIDE_CUDA=13.0 "$conda" create -q -y -c conda-forge -p "${!#}" "${@:1:$#-1}"
    find "$packages" -mindepth 1 -maxdepth 1 ! -name cache -exec rm -rf {} +
}

# from_crates_io ARGUMENT... FOLDER: a program, unoptimised, since that compiles in a fraction of the time.
from_crates_io() {
    TMPDIR=$cache/scratch CARGO_PROFILE_DEV_DEBUG=false cargo install --locked --debug "${@:1:$#-1}" --root "${!#}"
}

# system_packages NAME...: the one step that needs root.
system_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "error: this tier needs Debian or Ubuntu" >&2
        return 1
    fi
    local missing=() as_root=() package
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}." >&2
    ((EUID == 0)) || as_root=(sudo)
    mkdir -p "$cache"
    {
        flock 9
        "${as_root[@]}" apt-get -qq update
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends "${missing[@]}"
    } 9>"$cache/apt.turn" >&2
}

# private_apt STATE ARGUMENT...: apt as if nothing were installed, with all that it writes below STATE.
private_apt() {
    local state=$1
    shift
    mkdir -p "$state/lists/partial" "$state/partial"
    (cd "$state" && apt-get -qq -o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state" -o "Dir::Cache::Archives=$state" \
        -o Dir::State::Status=/dev/null -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)" "$@")
}

# unpack_packages FOLDER: unpacks what `private_apt` left in FOLDER/packages, and installs nothing.
unpack_packages() {
    local package
    for package in "$1"/packages/*.deb; do dpkg-deb -x "$package" "$1"; done
    rm -r "$1/packages"
}

# from_debian_13 APT_ARGUMENT... FOLDER: a root folder, from the Debian mirror in use here, or else from Debian's own.
from_debian_13() {
    local root=${!#} mirror
    system_packages debian-archive-keyring
    # shellcheck disable=SC2016 # apt expands it
    mirror=$(apt-get indextargets --format '$(REPO_URI)' | grep -m1 '/debian/$') || mirror=http://deb.debian.org/debian/
    mkdir -p "$root/packages"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >"$root/packages/sources.list"
    local sources=(-o "Dir::Etc::SourceList=$root/packages/sources.list" -o Dir::Etc::SourceParts=/dev/null)
    private_apt "$root/packages" "${sources[@]}" update
    private_apt "$root/packages" "${sources[@]}" "${@:1:$#-1}"
    unpack_packages "$root"
    ln -s usr/lib usr/lib64 "$root"
}
