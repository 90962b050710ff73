"""Runs a script under torch.profiler, and prints how many GPU operations it saw."""

import json
import runpy
import sys
from collections.abc import Callable
from pathlib import Path

import torch


def count_operations(work: Callable[[], object]) -> dict[str, int]:
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CUDA]
    ) as profile:
        work()
        torch.cuda.synchronize()
    trace = Path("kineto.json")
    profile.export_chrome_trace(str(trace))
    categories = [
        event.get("cat") for event in json.loads(trace.read_text())["traceEvents"]
    ]
    return {
        name: categories.count(name) for name in ("kernel", "gpu_memcpy", "gpu_memset")
    }


if __name__ == "__main__":
    del sys.argv[0]
    counts = count_operations(lambda: runpy.run_path(sys.argv[0], run_name="__main__"))
    print("result", json.dumps(counts))
