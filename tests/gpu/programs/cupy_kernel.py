"""Launches a kernel that CuPy compiles at run time."""

import sys

import cupy
from cupy.cuda import nvtx

SOURCE = 'extern "C" __global__ void add_one(float *x) { x[threadIdx.x] += 1; }'

calls = int(sys.argv[1])
add_one = cupy.RawKernel(SOURCE, "add_one")
add_one.compile()
x = cupy.zeros(32, cupy.float32)
nvtx.RangePush("cupy")
for _ in range(calls):
    add_one((1,), (32,), (x,))
nvtx.RangePop()
assert (x.get() == calls).all()
