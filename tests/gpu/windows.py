"""In sample mode, windows of PC sampling come and go, harm nothing, and miss no kernel's name."""

from collections import Counter

import machine
from pc import ON, STALLS, found
from registry import gpu_test
from report import counts_by_name, times_by_name, total_ns
from sampling import STRESS
from toolchain import PROGRAMS, Source
from trial import Trial, script

WINDOWS = Source(PROGRAMS / "windows.cu")
SAMPLE_MODE = (*ON, "--mode", "sample")
OPENED = "a window of PC sampling opened"

# In the tracer's program, $1 is the agent.
CONSUMER = r"""
usdt:$1:parcagpu:gpu_config { printf("gpu %u %u %u\n", arg1, arg2, arg3); }
usdt:$1:parcagpu:stall_reason_map {
  $i = (uint64)0;
  while ($i < 64) { printf("reason %u %s\n", $i, str(arg0 + 64 * $i)); $i++; }
}
usdt:$1:parcagpu:cubin_loaded { printf("cubin %lu %x\n", arg0, *(uint32 *)arg1); }
usdt:$1:parcagpu:pc_sample_batch {
  $i = (uint64)0;
  while ($i < 64 && $i < arg1) {
    $row = *(uint64 *)(arg0 + 8 * $i);
    $stall = *(uint64 *)($row + 48);
    printf("sample %lu %s ", *(uint64 *)($row + 8), str(*(uint64 *)($row + 32)));
    printf("%u %u\n", *(uint32 *)$stall, *(uint32 *)($stall + 4));
    $i++;
  }
}
interval:s:3 { exit(); }
"""
ATTACH_LATE = '"$1" eager 1000000 & sleep 3.5; "$2" -p $! -e "$3" "$4"; code=$?; kill $!; exit $code'
ELF_MAGIC = "464c457f"


def settings(budget: float, seconds: float = 0.1) -> dict[str, str]:
    return {
        "WARPLIGHT_BUDGET": str(budget),
        "WARPLIGHT_PC_WINDOW_SECONDS": str(seconds),
        "WARPLIGHT_LOG": "info",
        "PARCAGPU_SAMPLING_FACTOR": "16",
    }


def kernels_with_samples(trial: Trial, recording: str = "recording") -> set[str]:
    return {it["kernel"] for it in found(trial, recording)["kernels"]}


def check_openings(trial: Trial, stderr: str, fewest: int) -> None:
    openings = stderr.count(OPENED)
    trial.note(f"{openings} more windows")
    trial.check(openings >= fewest, f"only {openings} more windows opened")


@gpu_test(STRESS, alone=True, limit_seconds=60)
def among_threads(trial: Trial) -> None:
    """Six threads build and launch graphs: with many windows, and with many pauses."""
    for budget, fewest in ((100, 5), (10, 1)):
        env = settings(budget) | {"WARPLIGHT_WINDOW": "16"}
        into = f"budget-{budget}"
        output = trial.record([trial.binary(STRESS), "10"], SAMPLE_MODE, env, into=into)
        truth = output.result()
        check_openings(trial, output.stderr, fewest)
        trial.equal("sampled kernels", kernels_with_samples(trial, into), set(truth))
        report = trial.report(into, by="kernel")
        trial.check(not any(report.lost.values()), f"lost: {report.lost}")
        for name, estimate in counts_by_name(report.rows).items():
            trial.within(f"count of {name}", estimate, truth[name][0], 10)
        longest = max(row.fields["max_ns"] or 0 for row in report.rows)
        trial.check(longest <= 2_000_000, f"one kernel took {longest} ns")


@gpu_test(WINDOWS, alone=True, limit_seconds=30)
def late_code(trial: Trial) -> None:
    output = trial.record([trial.binary(WINDOWS), "late"], SAMPLE_MODE, settings(10))
    check_openings(trial, output.stderr, 1)
    missing = {"early()", "late()", "late_in_graph()"} - kernels_with_samples(trial)
    trial.equal("kernels without samples", missing, set())


@gpu_test(WINDOWS, alone=True, limit_seconds=30)
def persistent_kernel(trial: Trial) -> None:
    """The program is held once at most: if the kernel begins just as a switch does."""
    command = [str(trial.binary(WINDOWS)), "persistent"]
    output = trial.record(command, SAMPLE_MODE, settings(100))
    holds = output.stderr.count("in vain")
    trial.note(f"held in vain {holds} times; longest step {output.result()} ms")
    trial.check(holds <= 1, "the program was held again")
    trial.check(output.result() < 500 + 1000 * holds, "a step waited too long")
    check_openings(trial, output.stderr, 1)


@gpu_test(alone=True, limit_seconds=90)
def kernels_of_pytorch(trial: Trial) -> None:
    """Training begins only after the first window, and its kernels are named all the same."""
    output = trial.record(script("late_training.py"), SAMPLE_MODE, settings(10, 0.5))
    check_openings(trial, output.stderr, 1)
    rows = trial.report().kernels()
    large = {
        name for name, ns in times_by_name(rows).items() if ns > total_ns(rows) / 100
    }
    trial.note(f"{len(large)} large kernels")
    trial.equal(
        "large kernels without samples", large - kernels_with_samples(trial), set()
    )


@gpu_test(STALLS, alone=True, limit_seconds=30)
def late_tracer(trial: Trial) -> None:
    """Nobody listens until the first window has closed, and then bpftrace does."""
    bpftrace = machine.executable(trial.options.bpftrace, "--bpftrace")
    agent = machine.agent_path(trial.warplight)
    env = machine.injection(agent) | {
        "WARPLIGHT_PC_SAMPLING": "1",
        "WARPLIGHT_LOG": "info",
    }
    arguments = [str(trial.binary(STALLS)), bpftrace, CONSUMER, agent]
    output = trial.run(["sh", "-c", ATTACH_LATE, "sh", *arguments], env)
    check_openings(trial, output.stderr, 1)

    def printed(kind: str) -> list[list[str]]:
        lines = (line.split(" ") for line in output.stdout.splitlines())
        return [words[1:] for words in lines if words[0] == kind]

    trial.equal("factors", {factor for factor, _, _ in printed("gpu")}, {"20"})
    reasons = {index: name for index, name in printed("reason")}
    cubins = {crc for crc, magic in printed("cubin") if magic == ELF_MAGIC}
    stalls: Counter[str] = Counter()
    for crc, function, reason, samples in printed("sample"):
        trial.check(crc in cubins, f"{function} is in a cubin that was not shown")
        stalls[reasons.get(reason, "")] += int(samples) * ("gather" in function)
    top = [name for name, _ in stalls.most_common(1)]
    trial.equal(
        "top stall of gather", top, ["smsp__pcsamp_warps_issue_stalled_long_scoreboard"]
    )
