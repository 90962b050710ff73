#!/bin/bash
#SBATCH --job-name=profile
#SBATCH --gpus-per-task=1
#
# Usage: sbatch --nodes 2 --ntasks-per-node 8 profile.sbatch python train.py
#
# Samples every task into one recording, on a file system that all nodes share, and compares the ranks.
set -euo pipefail
export WARPLIGHT_OUTPUT=${WARPLIGHT_OUTPUT:-$PWD/warplight-$SLURM_JOB_ID}

# Each task asks for the agent itself, since its place may be local to the node.
status=0
# shellcheck disable=SC2016
srun bash -c 'LD_PRELOAD=$(warplight agent-path)${LD_PRELOAD:+:$LD_PRELOAD} exec "$@"' task "$@" || status=$?

warplight report "$WARPLIGHT_OUTPUT" --by rank || true
exit "$status"
