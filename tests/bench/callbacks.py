"""Times the agent's own work in a launch, under real CUPTI. See docs/benchmarks.md."""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "gpu"))

import machine
from contenders import find_cupti
from toolchain import PROGRAMS, Failure, Source, Toolchain

TIGHT_LOOP = Source(PROGRAMS / "tight_loop.cu")
STOPWATCH = Source(Path(__file__).resolve().with_name("stopwatch.c"), links_cupti=True)
THREADS = (1, 4, 16)
# Of 200 launches each, shared among the threads.
STEPS = 1280
REPEATS = 3


def nanoseconds_a_launch(
    program: Path, threads: int, env: dict[str, str]
) -> tuple[float, float]:
    """Without the slow callbacks, and with them."""
    with tempfile.TemporaryDirectory() as recording:
        done = subprocess.run(
            [program, str(threads), str(STEPS // threads)],
            env={**os.environ, **env, "WARPLIGHT_OUTPUT": recording},
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )
    totals = re.search(
        r"stopwatch: ([1-9]\d*) callbacks in (-?\d+) ns, and (-?\d+)", done.stderr
    )
    if done.returncode != 0 or not totals:
        raise Failure(f"no callback was timed: {done.stderr.strip()[-300:]}")
    callbacks, usual_ns, slow_ns = map(int, totals.groups())
    return 2 * usual_ns / callbacks, 2 * (usual_ns + slow_ns) / callbacks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--warplight", default="warplight", help="default: on PATH")
    parser.add_argument("--cupti", type=Path, help="of CUDA 13 (default: PyTorch's)")
    Toolchain.add_options(parser)
    options = parser.parse_args()
    toolchain = Toolchain(options)
    toolchain.build([TIGHT_LOOP, STOPWATCH])
    program, stopwatch = toolchain.binary(TIGHT_LOOP), toolchain.binary(STOPWATCH)
    if options.build_only:
        return
    agent = machine.agent_path(machine.executable(options.warplight, "--warplight"))
    env = machine.injection(agent) | {
        "LD_PRELOAD": f"{agent}:{find_cupti(options)}",
        "WARPLIGHT_CUPTI": str(stopwatch),
    }
    print(f"| ns a launch, by threads | {' | '.join(map(str, THREADS))} |")
    print("|---" * (len(THREADS) + 1) + "|")
    for mode in ("trace", "sample"):
        env["WARPLIGHT_MODE"] = mode
        cells = []
        for threads in THREADS:
            runs = [nanoseconds_a_launch(program, threads, env) for _ in range(REPEATS)]
            usual, whole = map(statistics.median, zip(*runs, strict=True))
            cells.append(f"{usual:.0f} ({whole:.0f})")
        print(f"| {mode} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"error: {failure}")
