"""Warplight and nsys, on separate runs of one program, give the same profile."""

from registry import gpu_test
from report import count, counts_by_name, times_by_name, total_ns
from tracing import REFERENCE
from trial import Command, Trial, script


def check_against_nsys(trial: Trial, command: Command) -> None:
    export = trial.nsys(command)
    trial.record(command)
    theirs = trial.report(export, by="kernel").kernels()
    ours = trial.complete_report(by="kernel").kernels()
    their_counts, our_counts = counts_by_name(theirs), counts_by_name(ours)
    for name in their_counts | our_counts:
        trial.equal(f"count of {name[:60]}", our_counts[name], their_counts[name])
    error = trial.within("total kernel time", total_ns(ours), total_ns(theirs), 2)
    our_times = times_by_name(ours)
    worst = max(
        (
            100 * (our_times[r.name] / r.total_ns - 1)
            for r in theirs
            if r.total_ns > total_ns(theirs) / 100
        ),
        key=abs,
    )
    trial.note(
        f"{count(ours)} kernels, total {error:+.2f}%, worst large kernel {worst:+.2f}%"
    )

    compare = [trial.warplight, "compare", str(export), "recording", "--tolerance", "2"]
    trial.equal(
        "status of warplight compare", trial.run(compare, status=None).status, 0
    )


@gpu_test(REFERENCE, alone=True, limit_seconds=60)
def reference_against_nsys(trial: Trial) -> None:
    check_against_nsys(trial, [trial.binary(REFERENCE)])


@gpu_test(alone=True, limit_seconds=120)
def training_against_nsys(trial: Trial) -> None:
    check_against_nsys(trial, script("train.py", "--steps", 30, "--batch", 16))
