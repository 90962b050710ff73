#!/bin/sh
# installed.sh RANGE COMMAND...: the `warplight` on PATH records GPU work of COMMAND under RANGE.
set -eu
range=$1
shift
recording=$(mktemp -d)
warplight doctor
warplight record -o "$recording" -- "$@"
warplight report "$recording" --by range --format json | grep -F "\"$range\""
