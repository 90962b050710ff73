# shellcheck shell=bash
# Runs the aarch64 build.
command -v qemu-aarch64 >/dev/null || apt_install qemu-user
