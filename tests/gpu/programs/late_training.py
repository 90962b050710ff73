"""Launches one small kernel until PC sampling's first window has closed, and then trains."""

import time

import gpt
import torch


def repeat_for(seconds: float, step: gpt.Step) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        gpt.run(step, 1)


def count_slowly() -> None:
    counter.add_(1)
    time.sleep(0.01)


counter = torch.zeros(1, device=gpt.DEVICE)
repeat_for(3, count_slowly)
repeat_for(10, gpt.training(gpt.new_model()))
