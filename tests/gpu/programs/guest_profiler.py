"""Runs a profiler twice, with work before, between and after, and prints what it saw each time."""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

CALLS = int(sys.argv[2])

# Runs CALLS kernels under a range of the given name.
Work = Callable[[str], None]
# Profiles some work, and counts the GPU events in the profile.
Profile = Callable[[], int]


def with_torch() -> tuple[Work, Profile]:
    import gpt
    import torch
    from under_torch_profiler import count_operations

    x = gpt.tokens(1, 8)

    def work(name: str) -> None:
        with torch.cuda.nvtx.range(name):
            gpt.run(x.neg_, CALLS)

    def mixed_work() -> None:
        work("guest")
        x.copy_(x.cpu())

    return work, lambda: sum(count_operations(mixed_work).values())


def with_jax() -> tuple[Work, Profile]:
    import jax
    import jax_fusion

    # JAX has no call for NVTX.
    from cupy.cuda import nvtx

    def work(name: str) -> None:
        nvtx.RangePush(name)
        jax_fusion.run(CALLS)
        nvtx.RangePop()

    def profile() -> int:
        with tempfile.TemporaryDirectory() as folder:
            with jax.profiler.trace(folder):
                work("guest")
            (file,) = Path(folder).rglob("*.xplane.pb")
            data = jax.profiler.ProfileData.from_file(str(file))
            gpus = [
                plane for plane in data.planes if plane.name.startswith("/device:GPU")
            ]
            streams = [
                line
                for gpu in gpus
                for line in gpu.lines
                if line.name.startswith("Stream")
            ]
            return sum(1 for stream in streams for _ in stream.events)

    return work, profile


def with_proton() -> tuple[Work, Profile]:
    import triton_kernel
    from triton import profiler

    def work(name: str) -> None:
        triton_kernel.run(name, CALLS)

    def launches(node: dict[str, Any]) -> int:
        return int(node["metrics"].get("count", 0)) + sum(
            map(launches, node["children"])
        )

    def profile() -> int:
        with tempfile.TemporaryDirectory() as folder:
            session = profiler.start(f"{folder}/proton")
            work("guest")
            profiler.finalize(session)
            return launches(json.loads(Path(folder, "proton.hatchet").read_text())[0])

    return work, profile


work, profile = {"torch": with_torch, "jax": with_jax, "proton": with_proton}[
    sys.argv[1]
]()
work("setup")
work("before")
first = profile()
work("between")
second = profile()
work("after")
print("result", json.dumps([first, second]))
