# shellcheck shell=bash
# The compilers that releases are built with, and glibc 2.17 for both architectures.
conda_install release rust=1.94.0 rust-std-{x86_64,aarch64}-unknown-linux-gnu=1.94.0 \
    gcc_impl_linux-64=14.4.0 gcc_impl_linux-aarch64=14.3.0 sysroot_linux-{64,aarch64}=2.17
# conda's gcc would put its own folder on the run-time path of all that it links.
sed --in-place 's/%{!static:-rpath [^}]*}//' "$WARPLIGHT_TOOLS"/release/lib/gcc/*/*/specs
