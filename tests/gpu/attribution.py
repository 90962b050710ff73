"""Every operation gets its true owner: ranges, captured ranges, autograd's caller, stacks."""

import json
import re

from registry import gpu_test
from report import DEVICE_COPY, MEMSET, UPLOAD, Counts, count, counts_by_name, total_ns
from toolchain import PROGRAMS, Source
from tracing import REFERENCE, REFERENCE_COUNTS
from trial import Trial, script

GRAPHS = Source(PROGRAMS / "graphs.cu")
FIRST, SECOND = "first(int)", "second(int)"
# A prime, so that no product of other counts looks like it.
CALLS = 37


def layer(path: str, replays: int) -> Counts:
    return {(f"{path}/attention", FIRST): replays, (f"{path}/mlp", SECOND): 2 * replays}


GRAPH_COUNTS: Counts = {
    **layer("plain", 3),
    **layer("second instance", 4),
    **layer("other thread", 5),
    **layer("clone", 6),
    **layer("before update/old", 3),
    **layer("after update/new", 5),
    **layer("child", 7),
    **layer("short-lived/even", 100),
    **layer("short-lived/odd", 100),
    ("explicit", FIRST): 8,
    ("explicit", UPLOAD): 8,
    ("explicit", MEMSET): 8,
    ("transfers/upload", UPLOAD): 9,
    ("transfers/clear", MEMSET): 9,
    ("transfers", FIRST): 9,
    ("forked/left", FIRST): 10,
    ("forked/right", SECOND): 10,
}


@gpu_test(REFERENCE, each_cupti=True, limit_seconds=45)
def reference_ranges(trial: Trial) -> None:
    trial.record([trial.binary(REFERENCE)])
    expected = {
        ("step/replay/attention", "spin_attention()"): 100,
        ("step/replay/mlp", "spin_mlp()"): 200,
    }
    trial.exactly(trial.complete_report().under("step/replay"), expected)
    spans = trial.report(by="span").rows
    in_epoch = count(row for row in spans if row.fields["span"] == "epoch")
    trial.equal(
        "operations in the span 'epoch'", in_epoch, sum(REFERENCE_COUNTS.values()) - 1
    )


@gpu_test(GRAPHS, each_cupti=True, limit_seconds=45)
def graphs(trial: Trial) -> None:
    trial.record([trial.binary(GRAPHS)])
    trial.exactly(trial.complete_report().rows, GRAPH_COUNTS)


@gpu_test()
def captured_layers(trial: Trial) -> None:
    layers = trial.record(script("captured_layers.py", CALLS)).result()["layers"]
    report = trial.complete_report()
    for n in range(layers):
        eager = count(row for row in report.under(f"eager/layer {n}") if row.is_kernel)
        replayed = count(
            row for row in report.under(f"replay/layer {n}") if row.is_kernel
        )
        trial.check(eager > 0, f"layer {n} has no eager kernels")
        trial.equal(f"replayed kernels of layer {n}", replayed, CALLS * eager)
    # Some versions of PyTorch fill the random generator's state before each replay.
    strays = [
        r.name
        for r in report.rows
        if r.path == "replay" and "FillFunctor" not in r.name
    ]
    trial.equal("replayed operations outside every layer", strays, [])


@gpu_test()
def training_step(trial: Trial) -> None:
    loads = trial.record(script("step_with_loader.py")).result()["loads"]
    report = trial.complete_report()
    trial.check(loads > 10, f"the loader ran only {loads} times")
    trial.exactly(report.under("load"), {("load", UPLOAD): loads})
    unranged = [row for row in report.rows if "BitwiseXor" in row.name]
    trial.equal(
        "the loader's kernels", [(r.path, r.count) for r in unranged], [("", loads)]
    )

    step = report.under("step")
    others = [*unranged, *report.under("load"), *report.under("setup")]
    owned = total_ns(step) / (total_ns(report.rows) - total_ns(others))
    trial.check(owned >= 0.99, f"the step owns {owned:.1%} of its GPU time")
    inherited = sum(row.fields["inherited_ns"] for row in step)
    trial.check(
        0 < inherited < total_ns(step), f"{inherited} ns of the step are inherited"
    )
    trial.check(
        not any(r.fields["inherited_ns"] for r in others), "the loader inherited"
    )
    trial.note(f"owns {owned:.2%}, {inherited / max(total_ns(step), 1):.0%} inherited")


@gpu_test()
def python_stacks(trial: Trial) -> None:
    line = trial.record(script("matmul.py", CALLS), ["--stacks"]).result()["line"]
    rows = trial.complete_report(by="range,stack,kernel").under("matmul")
    trial.check(count(rows) >= CALLS, f"{count(rows)} operations for {CALLS} products")
    for row in rows:
        stack = "\n".join(row.fields["stack"])
        trial.log.append(stack)
        in_order = re.search(rf"\bmain\b.*matmul\.py:{line}\b.*at::", stack, re.DOTALL)
        trial.check(
            bool(in_order),
            f"no main, then matmul.py:{line}, then PyTorch's native code",
        )
        shown = re.findall(r"libwarplight|libcupti|libcuda\.so", stack)
        trial.equal("frames that should be hidden", shown, [])


@gpu_test()
def jax(trial: Trial) -> None:
    trial.record(script("jax_fusion.py", CALLS))
    kernels = counts_by_name(trial.complete_report().kernels())
    trial.equal(f"launches of {list(kernels)}", list(kernels.values()), [CALLS])


@gpu_test()
def cupy(trial: Trial) -> None:
    trial.record(script("cupy_kernel.py", CALLS))
    trial.exactly(trial.complete_report().under("cupy"), {("cupy", "add_one"): CALLS})


@gpu_test()
def triton(trial: Trial) -> None:
    trial.record(script("triton_kernel.py", CALLS))
    trial.exactly(
        trial.complete_report().under("triton"), {("triton", "add_one"): CALLS}
    )


@gpu_test(limit_seconds=180)
def torch_compile(trial: Trial) -> None:
    trial.record(script("compiled.py", CALLS))
    report = trial.complete_report()
    for mode in ("default", "reduce-overhead"):
        fused = count(
            row for row in report.under(mode) if row.name.startswith("triton_poi")
        )
        trial.equal(f"fused kernels in mode {mode}", fused, CALLS)


@gpu_test()
def nccl(trial: Trial) -> None:
    size = trial.record(script("collective.py", CALLS)).result()["bytes"]
    report = trial.complete_report()
    # With one rank, gathering is a copy. A range left open would lengthen the later paths.
    trial.exactly(
        report.under("collective"),
        {("collective/NCCL:ncclAllGather", DEVICE_COPY): CALLS},
    )
    trial.equal(
        "work afterwards",
        [(r.path, r.count) for r in report.under("after")],
        [("after", 1)],
    )

    trial.run(
        [
            trial.warplight,
            "export",
            "recording",
            "--format",
            "chrome",
            "-o",
            "trace.json",
        ]
    )
    events = json.loads((trial.folder / "trace.json").read_text())["traceEvents"]
    gathers = [event for event in events if "ncclAllGather" in event.get("name", "")]
    trial.log.append(json.dumps(gathers[:2]))
    sized = [e for e in gathers if re.search(rf"\b{size}\b", json.dumps(e.get("args")))]
    trial.check(
        len(sized) >= CALLS, f"{len(sized)} of {len(gathers)} ranges show {size} bytes"
    )
