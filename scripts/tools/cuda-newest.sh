# shellcheck shell=bash
# The newest release that the record layouts and callback ids are checked against.
wheel_unpack cuda-13.5 nvidia-cuda-cupti==13.5.76 nvidia-cuda-runtime==13.5.76 nvidia-cuda-crt==13.5.79
