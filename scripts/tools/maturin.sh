# shellcheck shell=bash
# Builds the wheel.
wheel_unpack maturin maturin==1.16.0
