# shellcheck shell=bash
# Ways to install an outside program. Source this from the repository's root.

WARPLIGHT_TOOLS=$(realpath --canonicalize-missing "${WARPLIGHT_TOOLS:-.tools}")
export WARPLIGHT_TOOLS

# apt_install PACKAGE...: Debian or Ubuntu packages, unless they are all present.
apt_install() {
    local package missing=() as_root=()
    for package in "$@"; do
        [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    if ! command -v apt-get >/dev/null; then
        echo "This system has no apt-get, so these Debian packages cannot be installed: ${missing[*]}" >&2
        return 1
    fi
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" >/dev/null
}

# venv_install FOLDER REQUIREMENT...: Python packages, in the environment $WARPLIGHT_TOOLS/FOLDER.
venv_install() {
    local venv=$WARPLIGHT_TOOLS/$1
    shift
    if [[ ! -x $venv/bin/pip ]]; then
        python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
        python3 -m venv "$venv"
    fi
    "$venv/bin/pip" install --quiet --disable-pip-version-check "$@"
}

# wheel_unpack FOLDER REQUIREMENT...: the files of wheels, without their dependencies.
wheel_unpack() {
    local folder=$WARPLIGHT_TOOLS/$1
    shift
    rm -rf "$folder"
    venv_install pip --no-deps --no-compile --only-binary :all: --target "$folder" "$@"
}

# conda_install FOLDER [OPTION...] SPEC...: conda-forge packages, in the prefix $WARPLIGHT_TOOLS/FOLDER.
conda_install() {
    local prefix=$WARPLIGHT_TOOLS/$1 client
    shift
    if ! client=$(command -v micromamba || command -v mamba || command -v conda); then
        echo "Installing $* needs micromamba, mamba or conda on PATH. Install one and run this again." >&2
        return 1
    fi
    rm -rf "$prefix"
    "$client" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
}
