"""PC sampling finds what Nsight Compute finds, and harms nothing.

Only one process can have a GPU's counters, so every test here runs alone.
"""

import csv
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import machine
from registry import gpu_test
from report import count
from safety import CALLS, ENDINGS
from toolchain import PROGRAMS, Failure, Source
from trial import Trial, script

STALLS = Source(PROGRAMS / "stalls.cu", ("-lineinfo",))
ON = ("--pc-sampling",)
ROUNDS = 100
KERNELS_IN_ROUND = 3
TOP_STALLS = {"gather": "long_scoreboard", "arithmetic": "math_pipe_throttle"}
# The warp was ready in these.
NO_STALLS = ("selected", "not_selected")
NCU_NAMES = {"long_sb": "long_scoreboard", "math": "math_pipe_throttle"}

# Samples by line and reason.
Samples = Counter[tuple[int, str]]


def found(trial: Trial, recording: str = "recording") -> Any:
    return trial.report(recording).summary["pc_sampling"]


def samples_of(kernel: str, everything: Any) -> Samples:
    samples: Samples = Counter()
    for each in everything["kernels"]:
        for place in each["places"] if each["kernel"].startswith(kernel) else ():
            line = place["lines"][0]["line"] if place["lines"] else 0
            for stall in place["stalls"]:
                samples[line, stall["reason"]] += stall["samples"]
    return samples


def top_stall(samples: Samples) -> tuple[int, str]:
    for place, _ in samples.most_common():
        if place[1] not in NO_STALLS:
            return place
    raise Failure("a kernel has no samples")


def expected_top_stall(kernel: str) -> tuple[int, str]:
    lines = enumerate(STALLS.path.read_text().splitlines(), 1)
    (line,) = (number for number, text in lines if text.endswith(f"hot: {kernel}"))
    return line, TOP_STALLS[kernel]


def sample_stalls(
    trial: Trial, how: str, flags: tuple[str, ...] = ON, into: str = "recording"
) -> Any:
    trial.record([trial.binary(STALLS), how, str(ROUNDS)], flags, into=into)
    everything = found(trial, into)
    for kernel in TOP_STALLS:
        top = top_stall(samples_of(kernel, everything))
        trial.equal(f"{into}: top stall of {kernel}", top, expected_top_stall(kernel))
    return everything


def by_ncu(trial: Trial) -> dict[str, Samples]:
    ncu = machine.executable(trial.options.ncu, "--ncu")
    profile = [ncu, "--clock-control", "none", "--section", "SourceCounters"]
    trial.run([*profile, "-o", "ncu", trial.binary(STALLS), "eager", "1"])
    page = ["--page", "source", "--print-source", "cuda,sass", "--csv"]
    table = trial.run([ncu, "-i", "ncu.ncu-rep", *page], log_stdout=False).stdout
    kernels: dict[str, Samples] = {}
    samples: Samples = Counter()
    headings: list[str] = []
    for row in filter(None, csv.reader(table.splitlines())):
        if row[0] == "Function Name":
            samples = kernels.setdefault(row[1].partition("(")[0], Counter())
        elif row[0] == "Line No":
            headings = row
        elif row[0].isdigit():
            for heading, cell in zip(headings, row, strict=False):
                if heading.startswith("stall_") and " " not in heading:
                    reason = heading.removeprefix("stall_")
                    samples[int(row[0]), NCU_NAMES.get(reason, reason)] += int(cell)
    return kernels


def check_traced(trial: Trial, recording: str, rounds: int = ROUNDS) -> None:
    kernels = count(trial.complete_report(recording).kernels())
    trial.equal(f"{recording}: kernels", kernels, KERNELS_IN_ROUND * rounds)


@gpu_test(STALLS, alone=True, limit_seconds=40)
def agrees_with_ncu(trial: Trial) -> None:
    """ncu runs kernels one at a time, so only serial mode's shares are held to its own."""
    modes = ("continuous", "serial")
    ours = [sample_stalls(trial, "eager", (f"--pc-sampling={m}",), m) for m in modes]
    reference = by_ncu(trial)
    for kernel in TOP_STALLS:
        top = top_stall(reference[kernel])
        trial.equal(f"ncu's top stall of {kernel}", top, expected_top_stall(kernel))
        each = [*(samples_of(kernel, it) for it in ours), reference[kernel]]
        continuous, serial, ncu = (100 * it[top] / it.total() for it in each)
        trial.note(f"{kernel} {continuous:.1f}%, serial {serial:.1f}%, ncu {ncu:.1f}%")
        trial.check(abs(serial - ncu) <= 5, f"{kernel} is off by over 5 points")


@gpu_test(STALLS, alone=True, each_cupti=True, limit_seconds=20)
def stalls_in_a_graph(trial: Trial) -> None:
    sample_stalls(trial, "graph", (*ON, "--mode", "sample"))


@gpu_test(STALLS, alone=True, limit_seconds=30)
def stalls_by_range(trial: Trial) -> None:
    for mode in ("continuous", "serial"):
        everything = sample_stalls(trial, "eager", (f"--pc-sampling={mode}",), mode)
        ranges = {"/".join(it["range"] or []): it for it in everything["ranges"]}
        long, short = ranges["long"], ranges["short"]
        trial.equal(f"{mode}: estimated", long["estimated"], mode == "continuous")
        error = trial.within(f"{mode}: long", long["samples"], 3 * short["samples"], 10)
        trial.note(f"{mode} {error:+.1f}%")
        check_traced(trial, mode)


@gpu_test(STALLS, ENDINGS, alone=True, limit_seconds=40)
def samples_outlive_their_code(trial: Trial) -> None:
    once = sample_stalls(trial, "eager")["samples"]
    twice = sample_stalls(trial, "reset", into="reset")["samples"]
    trial.note(
        f"resets {trial.within('samples in two lives', twice, 2 * once, 5):+.1f}%"
    )
    trial.record([trial.binary(STALLS), "reload", "30"], ON, into="reload")
    kernels = [it["kernel"] for it in found(trial, "reload")["kernels"]]
    trial.equal("kernels of unloaded modules", kernels, ["fleeting"])
    trial.record([trial.binary(ENDINGS), "exit"], ON, status=7, into="exit")
    trial.record([trial.binary(ENDINGS), "sticky-error"], ON, status=3, into="fault")


@gpu_test(STALLS, alone=True, limit_seconds=20)
def full_hardware_buffer(trial: Trial) -> None:
    env = {"PARCAGPU_SAMPLING_FACTOR": "5", "PARCAGPU_PC_HW_BUFFER_MB": "1"}
    output = trial.record([trial.binary(STALLS), "eager", str(ROUNDS)], ON, env)
    trial.check("buffer has filled" in output.stderr, "nothing is said of the buffer")
    check_traced(trial, "recording")


@gpu_test(STALLS, alone=True, limit_seconds=40)
def counters_in_use(trial: Trial) -> None:
    """With a lock folder of its own, the second process takes the first for another tool."""
    rounds = {"one": 2000, "two": 2000, "late": ROUNDS}

    def record(into: str, delay: float, env: Mapping[str, str]) -> str:
        command = [str(trial.binary(STALLS)), "eager", str(rounds[into])]
        delayed = ["sh", "-c", f'sleep {delay}; exec "$@"', "sh", *command]
        return trial.record(delayed, ON, env, into=into).stderr

    with ThreadPoolExecutor() as pool:
        pair = [pool.submit(record, name, 0, {}) for name in ("one", "two")]
        late = pool.submit(record, "late", 2, {"TMPDIR": str(trial.folder)})
    refused = ["under Warplight has" in it.result() for it in pair]
    trial.equal("refusals among those that start together", sum(refused), 1)
    trial.check("another tool holds" in late.result(), "the late one was not refused")
    for recording, done in rounds.items():
        check_traced(trial, recording, done)


@gpu_test(alone=True, limit_seconds=120)
def lines_of_triton(trial: Trial) -> None:
    """Triton's kernels have lines without being asked."""
    env = {"PARCAGPU_SAMPLING_FACTOR": "10", "PARCAGPU_PC_HW_BUFFER_MB": "64"}
    trial.record(script("triton_kernel.py", 2000), ON, env)
    places = (p for k in found(trial)["kernels"] for p in k["places"])
    files = {line["file"].rpartition("/")[2] for p in places for line in p["lines"]}
    trial.check("triton_kernel.py" in files, f"samples are only in {files}")


@gpu_test(alone=True, limit_seconds=120)
def torch_profiler_beside_samples(trial: Trial) -> None:
    seen = trial.record(script("guest_profiler.py", "torch", CALLS), ON).result()
    trial.check(min(seen) >= CALLS, f"torch.profiler saw only {seen}")
    after = count(row for row in trial.report().under("after") if row.is_kernel)
    trial.equal("kernels that we recorded afterwards", after, CALLS)
