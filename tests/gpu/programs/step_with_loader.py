"""Trains under a range, while a loader thread works both inside a range and outside any."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import gpt
import torch
from torch.cuda import nvtx

with nvtx.range("setup"):
    step = gpt.training(gpt.new_model(), batch=4)
    host = torch.ones(1 << 16, dtype=torch.int32).pin_memory()
    batch = host.to(gpt.DEVICE)
    torch.cuda.synchronize()
finished = threading.Event()


def load() -> int:
    loads = 0
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        while not finished.wait(0.001):
            with nvtx.range("load"):
                batch.copy_(host, non_blocking=True)
            # Nothing else in the program uses this kernel.
            batch.bitwise_xor_(1)
            stream.synchronize()
            loads += 1
    return loads


with ThreadPoolExecutor() as pool:
    loader = pool.submit(load)
    try:
        for _ in range(20):
            with nvtx.range("step"):
                gpt.run(step, 1)
    finally:
        finished.set()
print("result", json.dumps({"loads": loader.result()}))
