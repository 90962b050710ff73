"""Twelve GPT-2 blocks in bfloat16, and the steps that the tests and the benchmark run on them."""

from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional

DEVICE = "cuda"
LAYERS, WIDTH, HEADS = 12, 768, 12

Step = Callable[[], object]


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.projection = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH),
            nn.Linear(WIDTH, 4 * WIDTH),
            nn.GELU(),
            nn.Linear(4 * WIDTH, WIDTH),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        heads = self.qkv(self.attention_norm(x)).split(WIDTH, dim=2)
        q, k, v = (part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in heads)
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.projection(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def new_model() -> nn.Sequential:
    torch.manual_seed(0)
    with torch.device(DEVICE):
        return nn.Sequential(*(Block() for _ in range(LAYERS))).bfloat16()


def tokens(batch: int, length: int) -> torch.Tensor:
    return torch.randn(batch, length, WIDTH, device=DEVICE, dtype=torch.bfloat16)


def capture(step: Step) -> torch.cuda.CUDAGraph:
    """Captures a step, after the warm-up on a side stream that PyTorch asks for."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        step()
    return graph


def eager_decode(model: nn.Module) -> Step:
    x = tokens(1, 8)

    def step() -> None:
        with torch.no_grad():
            model(x)

    return step


def graph_decode(model: nn.Module) -> Step:
    eager = eager_decode(model)
    graph = capture(eager)

    def step() -> Step:
        graph.replay()
        # The graph reads the input that `eager` owns, so this closure must keep it alive.
        return eager

    return step


def training(model: nn.Module, batch: int = 16) -> Callable[[], torch.Tensor]:
    x, target = tokens(batch, 1024), tokens(batch, 1024)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        loss = functional.mse_loss(model(x).float(), target.float())
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


WORKLOADS: dict[str, Callable[[nn.Module], Step]] = {
    "eager-decode": eager_decode,
    "graph-decode": graph_decode,
    "training": training,
}


def run(step: Step, times: int) -> None:
    for _ in range(times):
        step()
        torch.cuda.synchronize()
