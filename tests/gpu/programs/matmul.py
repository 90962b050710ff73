"""Multiplies matrices, and prints the line that does it."""

import json
import sys

import gpt
import torch


def square(matrix: torch.Tensor) -> torch.Tensor:
    return matrix @ matrix


def main() -> None:
    matrix = gpt.tokens(1, gpt.WIDTH)[0]
    with torch.cuda.nvtx.range("matmul"):
        gpt.run(lambda: square(matrix), int(sys.argv[1]))
    print("result", json.dumps({"line": square.__code__.co_firstlineno + 1}))


main()
