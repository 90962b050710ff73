"""Every operation is recorded once, with its true duration, however it was launched."""

from dataclasses import replace

import machine
from registry import gpu_test
from report import (
    DEVICE_COPY,
    DOWNLOAD,
    MEMSET,
    UPLOAD,
    Counts,
    count,
    times_by_name,
)
from toolchain import PROGRAMS, Source
from trial import Trial, script

REFERENCE = Source(PROGRAMS / "reference.cu")
ENTRY_POINTS = Source(PROGRAMS / "entry_points.cu")
PER_THREAD_ENTRY_POINTS = Source(ENTRY_POINTS.path, ("--default-stream=per-thread",))

# Replayed kernels are counted under the range of the replay; `attribution` checks the rest.
REFERENCE_COUNTS: Counts = {
    ("step/forward", "spin_short()"): 300,
    ("step/forward/io:upload", UPLOAD): 100,
    ("step/backward", "spin_long()"): 100,
    ("step/replay", "spin_attention()"): 100,
    ("step/replay", "spin_mlp()"): 200,
    ("step", MEMSET): 100,
    ("worker", "spin_short()"): 50,
    ("", "spin_long()"): 1,
}
# From `nsys stats -r cuda_gpu_kern_sum`, nsys 2025.3 on an H100.
NSYS_TOTALS_NS = {
    "spin_long()": 20_285_943,
    "spin_short()": 7_294_570,
    "spin_mlp()": 6_180_206,
    "spin_attention()": 5_078_098,
}

PROBE = "probe()"
# What one call under each range of entry_points.cu does.
ENTRY_POINT_OPERATIONS = {
    PROBE: (
        "chevrons cudaLaunchKernel cudaLaunchKernelEx cudaLaunchCooperativeKernel "
        "cudaStreamPerThread cuLaunchKernel cuLaunchKernel_ptsz cuLaunchKernelEx "
        "cuLaunchKernelEx_ptsz cuLaunchCooperativeKernel cuLaunchCooperativeKernel_ptsz"
    ),
    UPLOAD: "cudaMemcpy cudaMemcpy2D cudaMemcpyToSymbol cuMemcpyHtoDAsync_v2",
    DOWNLOAD: "cudaMemcpyAsync cudaMemcpy2DAsync cuMemcpyDtoH_v2_ptds",
    DEVICE_COPY: "cudaMemcpyDefault cudaMemcpy3DAsync cuMemcpy",
    MEMSET: "cudaMemset cudaMemsetAsync cudaMemset2D cudaMemset2DAsync cuMemsetD32Async",
}
GRAPH_LAUNCHES = ("cudaGraphLaunch", "cuGraphLaunch", "cuGraphLaunch_ptsz")
PEER_COPIES = ("cudaMemcpyPeer", "cudaMemcpyPeerAsync", "cuMemcpyPeer")
CALLS = 7


@gpu_test(REFERENCE, alone=True, each_cupti=True, limit_seconds=30)
def reference(trial: Trial) -> None:
    trial.record([trial.binary(REFERENCE)])
    rows = trial.complete_report().rows
    replayed = [row for row in rows if row.is_under("step/replay")]
    rows = [row for row in rows if row not in replayed]
    rows += [replace(row, path="step/replay") for row in replayed]
    trial.exactly(rows, REFERENCE_COUNTS)
    times = times_by_name(rows)
    errors = [
        trial.within(name, times[name], ns, 2) for name, ns in NSYS_TOTALS_NS.items()
    ]
    trial.note(f"at most {max(errors, key=abs):+.2f}% from nsys")


def check_entry_points(trial: Trial, source: Source) -> None:
    trial.record([trial.binary(source), str(CALLS)])
    report = trial.complete_report(by="range,kernel,stream")
    expected: Counts = {
        (call, name): CALLS
        for name, calls in ENTRY_POINT_OPERATIONS.items()
        for call in calls.split()
    }
    expected |= {
        (call, n): CALLS for call in GRAPH_LAUNCHES for n in (PROBE, UPLOAD, MEMSET)
    }
    expected |= {(f"thread {n}", PROBE): 2 * 500 for n in range(4)}
    trial.exactly(
        [r for r in report.rows if r.path not in ("setup", *PEER_COPIES)], expected
    )
    for n in range(4):
        trial.equal(f"streams of thread {n}", len(report.under(f"thread {n}")), 2)
    # On one GPU the driver chooses what kind of copy a peer copy becomes, and may stage it in two.
    for call in PEER_COPIES:
        copies = count(
            row for row in report.under(call) if row.name.startswith("[CUDA memcpy")
        )
        trial.check(
            copies in (CALLS, 2 * CALLS), f"{copies} copies for {CALLS} calls of {call}"
        )


@gpu_test(ENTRY_POINTS, each_cupti=True, limit_seconds=45)
def entry_points(trial: Trial) -> None:
    check_entry_points(trial, ENTRY_POINTS)


@gpu_test(PER_THREAD_ENTRY_POINTS, limit_seconds=45)
def per_thread_entry_points(trial: Trial) -> None:
    check_entry_points(trial, PER_THREAD_ENTRY_POINTS)


def check_pytorch(trial: Trial, loading: dict[str, str]) -> None:
    settings = {
        "WARPLIGHT_OUTPUT": str(trial.folder / "recording"),
        "WARPLIGHT_MODE": "trace",
    }
    trial.run(script("train.py"), loading | settings)
    report = trial.complete_report()
    profiled = trial.run(
        script("under_torch_profiler.py", PROGRAMS / "train.py")
    ).result()
    kernels = count(report.kernels())
    trial.check(kernels > 0, "no kernels")
    trial.equal("kernels, against torch.profiler", kernels, profiled["kernel"])
    others = profiled["gpu_memcpy"] + profiled["gpu_memset"]
    trial.note(
        f"{kernels} kernels; copies and memsets {count(report.rows) - kernels}/{others}"
    )


@gpu_test(limit_seconds=120)
def pytorch_preloaded(trial: Trial) -> None:
    check_pytorch(trial, {"LD_PRELOAD": machine.agent_path(trial.warplight)})


@gpu_test(limit_seconds=120)
def pytorch_injected(trial: Trial) -> None:
    check_pytorch(trial, machine.injection(machine.agent_path(trial.warplight)))


@gpu_test(limit_seconds=45)
def doctor(trial: Trial) -> None:
    text = trial.run([trial.warplight, "doctor"]).stdout
    gpu = machine.describe_gpu().rpartition(", ")[0]
    for fact in (gpu, "driver", "libcupti", "ready to profile"):
        trial.check(fact in text, f"doctor does not mention {fact}")


@gpu_test(limit_seconds=45)
def demo(trial: Trial) -> None:
    output = trial.run([trial.warplight, "demo"])
    trial.check("%" in output.stdout, "the demo printed no report")
    gpu = machine.describe_gpu().rpartition(", ")[0]
    trial.check(f"workload on {gpu}" in output.stderr, "the demo did not use the GPU")
