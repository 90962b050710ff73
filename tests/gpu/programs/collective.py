"""Gathers a tensor through NCCL with one rank, then does other work."""

import json
import os
import sys

import torch
from torch import distributed
from torch.cuda import nvtx

os.environ.update(NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1", NCCL_RAS_ENABLE="0")
os.environ.setdefault("NCCL_DEBUG", "WARN")

part = torch.ones(12345, device="cuda")
whole = torch.zeros_like(part)
distributed.init_process_group(
    "nccl", store=distributed.HashStore(), rank=0, world_size=1
)
# The first collective makes the communicator.
distributed.all_reduce(part)
with nvtx.range("collective"):
    for _ in range(int(sys.argv[1])):
        distributed.all_gather_into_tensor(whole, part)
with nvtx.range("after"):
    whole.add_(1)
assert (whole.cpu() == 2).all()
distributed.destroy_process_group()
print("result", json.dumps({"bytes": part.nbytes}))
