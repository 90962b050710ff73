# shellcheck shell=bash
# The distribution's own, which fits its kernel. The tests are written for 0.17 and later.
apt_install bpftrace
