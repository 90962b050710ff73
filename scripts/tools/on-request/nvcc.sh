# shellcheck shell=bash
# input: scripts/nvidia-wheels.txt
# The compiler for the GPU tests: nvidia/nvcc-x86_64/nvidia/cu13/bin/nvcc.
nvidia_unpack nvcc-x86_64
# As in a toolkit, CUPTI and NVTX lie beside it.
scripts/install-tools cuda-matrix
cp --recursive "$WARPLIGHT_TOOLS"/nvidia/{13.0,nvtx}-x86_64/nvidia "$WARPLIGHT_TOOLS/nvidia/nvcc-x86_64"
