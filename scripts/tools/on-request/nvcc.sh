# shellcheck shell=bash
# input: scripts/nvidia-wheels.txt
# The compiler for the GPU tests: nvidia/nvcc-x86_64/nvidia/cu13/bin/nvcc.
nvidia_unpack nvcc-x86_64
