"""Launches a Triton kernel."""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def add_one(values: tl.tensor) -> None:
    addresses = values + tl.arange(0, 128)
    tl.store(addresses, tl.load(addresses) + 1)


def run(name: str, calls: int) -> None:
    x = torch.zeros(128).cuda()
    with torch.cuda.nvtx.range(name):
        for _ in range(calls):
            add_one[(1,)](x)
    assert (x.cpu() == calls).all()


if __name__ == "__main__":
    run("triton", int(sys.argv[1]))
