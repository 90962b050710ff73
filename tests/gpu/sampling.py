"""Sample mode's estimates agree with the truth, and its switching harms nothing."""

import math
import re
import time
from pathlib import Path

from registry import gpu_test
from report import Row, count, counts_by_name, times_by_name, total_ns
from toolchain import PROGRAMS, Failure, Source
from trial import Trial, script
from worker import Worker

TIGHT_LOOP = Source(PROGRAMS / "tight_loop.cu")
STRESS = Source(PROGRAMS / "stress.cu")
# A trace is exact, so it may be shorter than the sampled run, and is scaled by the steps.
LONGEST_TRACE_SECONDS = 5
TURN_SECONDS = 0.25


def run_for(trial: Trial, worker: Worker, workload: str, seconds: float) -> int:
    """Returns the number of steps."""
    done, steps, end = 0, 1, time.monotonic() + seconds
    while time.monotonic() < end:
        worker.request(workload, 0, steps)
        step_ns = worker.answer(trial.seconds_left()) / steps
        done += steps
        steps = math.ceil(TURN_SECONDS * 1e9 / step_ns)
    return done


def bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir())


def run_sampled(trial: Trial, worker: Worker, workload: str) -> int:
    """Notes how fast the recording grows, once the sampler has found its rate."""
    seconds = trial.options.seconds
    steps = run_for(trial, worker, workload, seconds / 3)
    began, size = time.monotonic(), bytes_in(trial.folder / "sample")
    steps += run_for(trial, worker, workload, seconds * 2 / 3)
    growth = bytes_in(trial.folder / "sample") - size
    trial.note(f"{growth / (time.monotonic() - began) / 1000:.1f} kB a second")
    return steps


def run_both_modes(trial: Trial, workload: str) -> dict[str, int]:
    """Starts both processes at once, to save time, and gives each the GPU to itself."""
    workers = {}
    try:
        for mode in ("sample", "trace"):
            record = [
                trial.warplight,
                "record",
                "-o",
                str(trial.folder / mode),
                "--mode",
                mode,
            ]
            command = [*record, "--", *script("model_turns.py")]
            workers[mode] = Worker(command, {}, trial.folder / f"{mode}-process")
        for worker in workers.values():
            worker.await_start(time.monotonic() + trial.seconds_left())
        # The first step may take seconds, to load code and choose kernels.
        for worker in workers.values():
            worker.request(workload, 0, 1)
            worker.answer(trial.seconds_left())
        trace_seconds = min(trial.options.seconds, LONGEST_TRACE_SECONDS)
        steps = {
            "sample": 1 + run_sampled(trial, workers["sample"], workload),
            "trace": 1 + run_for(trial, workers["trace"], workload, trace_seconds),
        }
        trial.log.append(f"steps: {steps}")
        for worker in workers.values():
            worker.release()
        for mode, worker in workers.items():
            trial.equal(
                f"exit status in {mode} mode", worker.finish(trial.seconds_left()), 0
            )
    finally:
        for worker in workers.values():
            worker.finish(0)
            trial.log.append(worker.output())
    return steps


def shares(rows: list[Row]) -> dict[str, float]:
    whole = total_ns(rows)
    return {name: 100 * ns / whole for name, ns in times_by_name(rows).items()}


def check_against_trace(trial: Trial, workload: str) -> None:
    steps = run_both_modes(trial, workload)
    traced = trial.complete_report("trace").under(workload)
    report = trial.report("sample")
    sampled = report.under(workload)
    trial.check(report.estimated, "the sampled report is not marked as an estimate")
    if not (total_ns(traced) and total_ns(sampled)):
        raise Failure(f"{count(traced)} operations traced, {count(sampled)} estimated")
    scale = steps["sample"] / steps["trace"]
    error = trial.within(
        "total GPU time", total_ns(sampled), scale * total_ns(traced), 5
    )
    true, estimated = shares(traced), shares(sampled)
    gaps = {
        name: abs(estimated.get(name, 0) - true.get(name, 0))
        for name in true | estimated
    }
    for name, gap in gaps.items():
        trial.check(gap <= 2, f"the share of {name[:60]} is off by {gap:.1f} points")
    count_error = 100 * (count(sampled) / (scale * count(traced)) - 1)
    trial.note(
        f"total {error:+.1f}%, count {count_error:+.1f}%, shares {max(gaps.values()):.2f}"
    )
    trial.note(f"coverage {report.summary['total']['coverage']:.1%}")


@gpu_test(alone=True, limit_seconds=50)
def sampled_eager_decode(trial: Trial) -> None:
    check_against_trace(trial, "eager-decode")


@gpu_test(alone=True, limit_seconds=50)
def sampled_graph_decode(trial: Trial) -> None:
    check_against_trace(trial, "graph-decode")


@gpu_test(alone=True, limit_seconds=50)
def sampled_training(trial: Trial) -> None:
    check_against_trace(trial, "training")


def check_stress(trial: Trial, has_replays: bool) -> None:
    replays = "replays" if has_replays else "no-replays"
    command = [str(trial.binary(STRESS)), str(trial.options.seconds), replays]
    # Tiny windows, so that tracing starts and stops as often as it can.
    env = {"WARPLIGHT_BUDGET": "5", "WARPLIGHT_WINDOW": "16", "WARPLIGHT_LOG": "info"}
    output = trial.record(command, ["--mode", "sample"], env)
    truth = output.result()
    if paused := re.search(r"paused (\d+) times, (\d+) of .*", output.stderr):
        trial.note(paused[0])
        tested = int(paused[1 if has_replays else 2])
        trial.check(tested >= trial.options.seconds * 10, "too few pauses")
    report = trial.report(by="kernel")
    counts = counts_by_name(report.rows)
    trial.equal("kernels", sorted(counts), sorted(truth))
    trial.check(not any(report.lost.values()), f"lost: {report.lost}")
    for row in report.rows:
        launches, spin_ns = truth[row.name]
        error = trial.within(f"count of {row.name}", row.count, launches, 10)
        # A false time can have any size, so the mean is checked as well as the longest.
        extra = row.total_ns / row.count - spin_ns
        trial.check(
            -1000 <= extra <= 5000, f"{row.name} is {extra:+.0f} ns from its true mean"
        )
        longest = row.fields["max_ns"] or 0
        trial.check(longest <= spin_ns + 1_000_000, f"one {row.name} took {longest} ns")
        trial.note(f"{row.name} {error:+.1f}%, {extra:+.0f} ns")


@gpu_test(STRESS, alone=True, each_cupti=True, limit_seconds=15)
def stress(trial: Trial) -> None:
    check_stress(trial, has_replays=True)


@gpu_test(STRESS, alone=True, each_cupti=True, limit_seconds=15)
def stress_without_replays(trial: Trial) -> None:
    """With no graph records to wait for, the launching threads pause, even inside a capture."""
    check_stress(trial, has_replays=False)


@gpu_test(TIGHT_LOOP, alone=True, limit_seconds=40)
def tight_loops(trial: Trial) -> None:
    """A thread that is nearly always inside a launch must not be silenced by a pause."""
    steps, errors = 1200, []
    for run, threads in enumerate((1, 1, 1, 4, 4, 4)):
        command = [str(trial.binary(TIGHT_LOOP)), str(threads), str(steps // threads)]
        trial.record(command, ["--mode", "sample"], into=f"run{run}")
        seen = count(trial.report(f"run{run}", by="kernel").rows)
        errors.append(
            trial.within(f"count on {threads} threads", seen, 200 * steps, 15)
        )
    trial.note(f"counts at worst {max(errors, key=abs):+.1f}%")
