"""Prints, as JSON, what HolisticTraceAnalysis makes of a folder of traces."""

import importlib
import json
import sys
from typing import Any


def rows(table: Any, *columns: str) -> Any:
    text = table[list(columns)].to_json(orient="values")
    return json.loads(text, parse_float=lambda number: round(float(number)))


def main() -> None:
    # By name, because the linters' environment does not have it.
    module = importlib.import_module("hta.trace_analysis")
    analysis = module.TraceAnalysis(trace_dir=sys.argv[1])
    [rank] = analysis.t.traces
    times = analysis.get_temporal_breakdown(visualize=False)
    _, kernels = analysis.get_gpu_kernel_breakdown(visualize=False, duration_ratio=1.0)
    events = analysis.t.get_trace(rank)
    work = events[events["stream"] > 0]
    calls = events.loc[work["index_correlation"]]
    work = work.assign(delay=work["ts"].to_numpy() - calls["ts"].to_numpy())
    result = {
        "rank": rank,
        "times": rows(times, "kernel_time(us)", "idle_time(us)"),
        "kernels": sorted(rows(kernels, "name", "kernel_type", "sum (us)")),
        "launch_delays": sorted(rows(work, "correlation", "delay")),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
