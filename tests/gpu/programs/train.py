"""An ordinary seeded training script. It knows nothing of profilers."""

import argparse
import os

import gpt
import torch

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=5)
parser.add_argument("--batch", type=int, default=2)
parser.add_argument("--deterministic", action="store_true")
options = parser.parse_args()

if options.deterministic:
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(True)
step = gpt.training(gpt.new_model(), options.batch)
for _ in range(options.steps):
    print("loss", step().item().hex())
