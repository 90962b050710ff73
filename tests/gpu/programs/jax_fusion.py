"""Calls a JAX function that compiles to one kernel."""

import os
import sys

# Autotuning would run kernels of its own.
os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import numpy

fused = jax.jit(lambda x: jax.numpy.sin(x) * 2 + 1)


def run(calls: int) -> None:
    x = jax.device_put(numpy.zeros(4096, numpy.float32), jax.devices("gpu")[0])
    for _ in range(calls):
        y = fused(x).block_until_ready()
    assert (numpy.asarray(y) == 1).all()


if __name__ == "__main__":
    run(int(sys.argv[1]))
