# shellcheck shell=bash
# Nsight Systems. conda-forge ships it inside Nsight Compute.
conda_install nsight --no-deps nsight-compute=2025.3.1.4
