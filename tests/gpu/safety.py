"""The program, and any other profiler in it, behaves as it would without Warplight."""

import contextlib
import signal
import sqlite3

from registry import gpu_test
from report import count
from toolchain import PROGRAMS, Source
from tracing import REFERENCE, REFERENCE_COUNTS
from trial import Output, Trial, script

SOAK = Source(PROGRAMS / "soak.cu")
ENDINGS = Source(PROGRAMS / "endings.cu")
CALLS = 37
FLAT_MIB = 32


def check_guest(trial: Trial, profiler: str) -> None:
    """Another profiler runs twice in one process, and we record the work around it."""
    command = script("guest_profiler.py", profiler, CALLS)
    alone = trial.run(command).result()
    trial.check(min(alone) >= CALLS, f"even without us, {profiler} saw only {alone}")
    trial.equal(f"GPU events seen by {profiler}", trial.record(command).result(), alone)
    report = trial.report()
    for phase in ("before", "between", "after"):
        kernels = count(row for row in report.under(phase) if row.is_kernel)
        trial.equal(f"kernels that we recorded {phase}", kernels, CALLS)


@gpu_test(limit_seconds=120)
def torch_profiler(trial: Trial) -> None:
    check_guest(trial, "torch")


@gpu_test(limit_seconds=120)
def jax_profiler(trial: Trial) -> None:
    check_guest(trial, "jax")


@gpu_test(limit_seconds=120)
def proton(trial: Trial) -> None:
    check_guest(trial, "proton")


@gpu_test(REFERENCE, limit_seconds=60)
def under_nsys(trial: Trial) -> None:
    record = [trial.warplight, "record", "-o", "recording", "--"]
    export = trial.nsys([*record, trial.binary(REFERENCE)])
    with contextlib.closing(sqlite3.connect(export)) as database:
        (kernels,) = database.execute(
            "SELECT count(*) FROM CUPTI_ACTIVITY_KIND_KERNEL"
        ).fetchone()
        (steps,) = database.execute(
            "SELECT count(*) FROM NVTX_EVENTS WHERE text='step'"
        ).fetchone()
    expected = sum(
        n for (_, name), n in REFERENCE_COUNTS.items() if name.startswith("spin_")
    )
    trial.equal("kernels seen by nsys", kernels, expected)
    trial.equal("'step' ranges seen by nsys", steps, 100)
    if any((trial.folder / "recording").glob("*.warplight")):
        trial.equal("operations that we recorded", count(trial.report().rows), 0)


@gpu_test(limit_seconds=120)
def identical_losses(trial: Trial) -> None:
    command = script("train.py", "--steps", 10, "--deterministic")
    bare = trial.run(command).stdout.splitlines()
    trial.equal("distinct losses", len(set(bare)), 10)
    trial.equal("losses", trial.record(command).stdout.splitlines(), bare)
    trial.check(count(trial.complete_report().rows) > 0, "nothing was recorded")


@gpu_test(SOAK, alone=True, limit_seconds=240)
def soak(trial: Trial) -> None:
    result = trial.record([trial.binary(SOAK), str(trial.options.soak)]).result()
    recorded = count(trial.complete_report().under("flood"))
    trial.equal("operations", recorded, result["operations"])
    trial.note(f"{recorded / result['seconds']:,.0f} a second")
    for memory in ("host_mib", "gpu_mib"):
        # The first fifth is left for pools to reach their size.
        settled = result[memory][len(result[memory]) // 5 :]
        growth = max(settled) - settled[0]
        trial.check(growth <= FLAT_MIB, f"{memory} grew: {result[memory]}")
        trial.note(f"{memory} {growth:+}")


def end(trial: Trial, ending: str, status: int | None) -> Output:
    """Whatever the ending, the kernels that had finished before it are in the recording."""
    env = {"WARPLIGHT_STALL_SECONDS": "1"}
    output = trial.record([trial.binary(ENDINGS), ending], (), env, status, into=ending)
    finished = count(trial.report(ending).under("finished"))
    trial.equal("kernels that finished before the ending", finished, 100)
    return output


# A fault or an endless kernel would disturb other processes on the GPU.
@gpu_test(ENDINGS, alone=True, limit_seconds=25)
def sticky_error(trial: Trial) -> None:
    end(trial, "sticky-error", 3)


@gpu_test(ENDINGS, each_cupti=True, limit_seconds=45)
def device_reset(trial: Trial) -> None:
    end(trial, "reset", 0)
    trial.equal(
        "kernels after the reset", count(trial.report("reset").under("after")), 100
    )


@gpu_test(ENDINGS, each_cupti=True, limit_seconds=60)
def exit_while_launching(trial: Trial) -> None:
    bare = trial.run([trial.binary(ENDINGS), "exit"], status=7)
    trial.note(f"{end(trial, 'exit', 7).seconds:.1f} s, bare {bare.seconds:.1f} s")


@gpu_test(ENDINGS, each_cupti=True, limit_seconds=60)
def exit_between_windows(trial: Trial) -> None:
    """The threads go on opening and closing tiny windows while CUPTI shuts down."""
    command = [str(trial.binary(ENDINGS)), "exit"]
    env = {"WARPLIGHT_BUDGET": "5", "WARPLIGHT_WINDOW": "16"}
    for run in range(3):
        trial.record(command, ["--mode", "sample"], env, 7, into=f"run{run}")
        finished = count(trial.report(f"run{run}").under("finished"))
        trial.equal("kernels that finished before the exit", finished, 100)


@gpu_test(ENDINGS, alone=True, limit_seconds=25)
def killed_during_kernel(trial: Trial) -> None:
    status = end(trial, "kill", None).status
    trial.check(
        status in (-signal.SIGKILL, 128 + signal.SIGKILL),
        f"record exited with {status}",
    )
    unfinished = trial.report("kill").summary["unfinished"]["launches"]
    shown = [(launch["range"], launch["count"]) for launch in unfinished]
    trial.equal("launches that never finished", shown, [(["hanging"], 1)])
