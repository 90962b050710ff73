# shellcheck shell=bash
# input: scripts/nvidia-wheels.txt
# NVIDIA's headers and CUPTI libraries for each release of the matrix, and the NVTX 3 headers.
awk '/^([0-9]|nvtx)/ { print $1 }' scripts/nvidia-wheels.txt | uniq | while read -r group; do
    nvidia_unpack "$group" -x '*/nvvm/*' '*.a'
done
