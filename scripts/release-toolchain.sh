# shellcheck shell=bash
# Makes cargo use the compilers of scripts/tools/release.sh, and nothing of this machine's own.
# Source this from the repository's root, after scripts/installers.sh.

toolchain=$WARPLIGHT_TOOLS/release
export PATH=$toolchain/bin:$PATH
export CARGO=$toolchain/bin/cargo RUSTC=$toolchain/bin/rustc
unset RUSTFLAGS RUSTC_WRAPPER CFLAGS CPPFLAGS LDFLAGS LD_LIBRARY_PATH WARPLIGHT_PREBUILT_AGENT
for machine in x86_64 aarch64; do
    export "CARGO_TARGET_${machine^^}_UNKNOWN_LINUX_GNU_LINKER=$machine-conda-linux-gnu-gcc"
    export "CC_${machine}_unknown_linux_gnu=$machine-conda-linux-gnu-gcc"
    export "AR_${machine}_unknown_linux_gnu=$machine-conda-linux-gnu-ar"
done

# The files must not name the builder's home.
cargo_home=${CARGO_HOME:-$HOME/.cargo}
export CFLAGS="-ffile-prefix-map=$cargo_home=cargo"
rust_flags=(
    # LLD on both architectures, so that the probes' semaphores are laid out alike.
    "-Clink-arg=-B$toolchain/lib/rustlib/$(uname --machine)-unknown-linux-gnu/bin/gcc-ld"
    -Clink-arg=-fuse-ld=lld
    "--remap-path-prefix=$cargo_home=cargo"
)
CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${rust_flags[*]}")
CARGO_TARGET_DIR=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}")/portable
export CARGO_ENCODED_RUSTFLAGS CARGO_TARGET_DIR
