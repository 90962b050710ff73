# shellcheck shell=bash
# NVIDIA's headers and CUPTI libraries for each supported major release, and the NVTX 3 headers.
wheel_unpack cuda-11.8 nvidia-cuda-cupti-cu11==11.8.87 nvidia-cuda-runtime-cu11==11.8.89 nvidia-cuda-nvcc-cu11==11.8.89
wheel_unpack cuda-12.9 nvidia-cuda-cupti-cu12==12.9.79 nvidia-cuda-runtime-cu12==12.9.79 nvidia-cuda-nvcc-cu12==12.9.86
wheel_unpack cuda-13.0 nvidia-cuda-cupti==13.0.85 nvidia-cuda-runtime==13.0.96 nvidia-cuda-crt==13.0.88
wheel_unpack nvtx nvidia-nvtx==13.5.76
