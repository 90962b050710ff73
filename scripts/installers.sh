# shellcheck shell=bash
# Ways to install an outside program. Source this from the repository's root.

WARPLIGHT_TOOLS=$(realpath --canonicalize-missing "${WARPLIGHT_TOOLS:-.tools}")
export WARPLIGHT_TOOLS

# take_turn NAME: waits until no other recipe has this turn, and keeps it until the subshell ends.
take_turn() {
    mkdir -p "$WARPLIGHT_TOOLS/.turns"
    exec 8>"$WARPLIGHT_TOOLS/.turns/$1"
    flock 8
}

# apt_install PACKAGE...: Debian or Ubuntu packages, unless they are all present.
apt_install() (
    missing=() as_root=() updated=$WARPLIGHT_TOOLS/.apt-updated
    for package in "$@"; do
        [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]} > 0)) || exit 0
    if ! command -v apt-get >/dev/null; then
        echo "This system has no apt-get, so these Debian packages cannot be installed: ${missing[*]}" >&2
        exit 1
    fi
    take_turn apt
    ((EUID == 0)) || as_root=(sudo)
    if [[ -z $(find "$updated" -mmin -10 2>/dev/null) ]]; then
        "${as_root[@]}" apt-get update -qq
        touch "$updated"
    fi
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" >/dev/null
)

# shared_pip ARGUMENT...: one pip serves every environment, since each copy takes seconds to set up.
shared_pip() {
    local venv=$WARPLIGHT_TOOLS/shared-pip
    (
        take_turn pip
        [[ ! -f $venv/ready ]] || exit 0
        python3 -c 'import ensurepip' 2>/dev/null || apt_install python3 python3-venv
        python3 -m venv --clear "$venv"
        # Older ones have no --python.
        "$venv/bin/pip" install --quiet --disable-pip-version-check 'pip>=22.3'
        touch "$venv/ready"
    )
    "$venv/bin/pip" --quiet --disable-pip-version-check "$@"
}

# venv_install FOLDER REQUIREMENT...: Python packages, in the environment $WARPLIGHT_TOOLS/FOLDER.
venv_install() {
    local venv=$WARPLIGHT_TOOLS/$1
    shift
    # This also sees to a Python that can make environments.
    shared_pip --version >/dev/null
    [[ -x $venv/bin/python ]] || python3 -m venv --without-pip "$venv"
    shared_pip --python "$venv/bin/python" install "$@"
}

# wheel_unpack FOLDER REQUIREMENT...: the files of wheels, without their dependencies.
wheel_unpack() {
    local folder=$WARPLIGHT_TOOLS/$1
    shift
    rm -rf "$folder"
    shared_pip install --no-deps --no-compile --only-binary :all: --target "$folder" "$@"
}

# nvidia_unpack GROUP [UNZIP_OPTION...]: a group of scripts/nvidia-wheels.txt, checked by its sums.
nvidia_unpack() {
    local group=$1 folder=$WARPLIGHT_TOOLS/nvidia/$1 wheel
    shift
    command -v unzip >/dev/null || apt_install unzip
    rm -rf "$folder"
    mkdir -p "$folder"
    awk -v group="$group" '$1 == group { print $2, "--hash=sha256:" $3 }' \
        scripts/nvidia-wheels.txt >"$folder/requirements.txt"
    shared_pip download --no-deps --require-hashes --only-binary :all: --dest "$folder" \
        --platform=manylinux{2014,_2_25,_2_26}_"${group#*-}" --requirement "$folder/requirements.txt"
    for wheel in "$folder"/*.whl; do
        # It warns of each exclusion that matches nothing.
        unzip -qo "$wheel" -d "$folder" "$@" 2> >(grep -v '^caution: excluded' >&2)
        rm "$wheel"
    done
}

# conda_install FOLDER [OPTION...] SPEC...: conda-forge packages, in the prefix $WARPLIGHT_TOOLS/FOLDER.
conda_install() (
    prefix=$WARPLIGHT_TOOLS/$1
    shift
    if ! client=$(command -v micromamba || command -v mamba || command -v conda); then
        echo "Installing $* needs micromamba, mamba or conda on PATH. Install one and run this again." >&2
        exit 1
    fi
    take_turn conda
    rm -rf "$prefix"
    "$client" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
)
