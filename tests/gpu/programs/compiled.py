"""Calls a function that torch.compile fuses into one kernel, with and without CUDA graphs."""

import os
import sys
from functools import partial

import gpt
import torch

# A pool of compilers takes longer to start than this one kernel takes to compile.
os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"


def pointwise(x: torch.Tensor) -> torch.Tensor:
    return torch.sin(x) * 2 + 1


for mode in ("default", "reduce-overhead"):
    step = partial(torch.compile(pointwise, mode=mode), gpt.tokens(1, 8))
    with torch.no_grad():
        gpt.run(step, 4)
        with torch.cuda.nvtx.range(mode):
            gpt.run(step, int(sys.argv[1]))
