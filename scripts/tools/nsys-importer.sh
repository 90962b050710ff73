# shellcheck shell=bash
# Without these, `nsys profile` cannot turn what it collected into a report.
apt_install libdw1 libcap2
