"""The PyTorch workloads, run in turns on request: see ../worker.py."""

import argparse
import contextlib
import functools
import os
import socket
import time

import gpt
import torch

parser = argparse.ArgumentParser()
parser.add_argument("socket")
parser.add_argument("--torch-profiler", action="store_true")
options = parser.parse_args()

model = gpt.new_model()
# Loading libraries and choosing kernels takes seconds, best spent while the others start too.
gpt.run(gpt.eager_decode(model), 1)
torch.optim.AdamW(model.parameters(), fused=True)


@functools.cache
def prepare(workload: str) -> gpt.Step:
    return gpt.WORKLOADS[workload](model)


with socket.socket(socket.AF_UNIX) as channel:
    channel.connect(options.socket)
    channel.sendall(b"%d\n" % os.getpid())
    for request in channel.makefile():
        name, untimed, timed = request.split()
        step = prepare(name)
        # A profile for each turn, because one long profile fills its buffers and stops tracing.
        profile = (
            torch.profiler.profile()
            if options.torch_profiler
            else contextlib.nullcontext()
        )
        with profile, torch.cuda.nvtx.range(name):
            gpt.run(step, int(untimed))
            start = time.perf_counter_ns()
            gpt.run(step, int(timed))
            taken = time.perf_counter_ns() - start
        channel.sendall(b"%d\n" % taken)
