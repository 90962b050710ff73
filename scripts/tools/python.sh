# shellcheck shell=bash
# A Python with NVIDIA's NVTX client.
venv_install python nvtx==0.2.17
