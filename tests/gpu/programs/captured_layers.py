"""Runs a model with a range per layer: once eagerly, then as replays of a captured graph."""

import json
import sys

import gpt
import torch
from torch.cuda import nvtx

model, x = gpt.new_model(), gpt.tokens(1, 8)


def step() -> None:
    hidden = x
    for index, block in enumerate(model):
        with nvtx.range(f"layer {index}"), torch.no_grad():
            hidden = block(hidden)


with nvtx.range("setup"):
    step()
    graph = gpt.capture(step)
with nvtx.range("eager"):
    gpt.run(step, 1)
with nvtx.range("replay"):
    gpt.run(graph.replay, int(sys.argv[1]))
print("result", json.dumps({"layers": len(model)}))
