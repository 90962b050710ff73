"""What the benchmark runs. A step of each workload ends by waiting for the GPU."""

from dataclasses import dataclass
from enum import Enum


class Program(Enum):
    LOOPS = "loops"
    MODEL = "model"


@dataclass(frozen=True)
class Workload:
    name: str
    program: Program
    # About what a bare step takes on an H100. It only sets the number of steps in a turn.
    step_ms: float
    operations_per_step: int | None = None
    # Each process needs about 7 GiB of GPU memory, so a contender gets only one.
    large: bool = False
    # Of --seconds. The workloads whose times vary most get more.
    time_share: float = 1
    # What sample mode chooses when the workload runs without a break.
    window_operations: int = 833
    # Launches are planned at 4 µs when they are few a second, as turns make them, and not at 1.5.
    budget_factor: float = 1

    def steps(self, turn_ms: float) -> int:
        return max(3, round(turn_ms / self.step_ms))


# In the order in which they run. Processes are let go as soon as they are no longer needed.
WORKLOADS = (
    Workload("launch-loop", Program.LOOPS, 0.7, 200, budget_factor=4 / 1.5),
    Workload("graph-loop", Program.LOOPS, 0.29, 300, time_share=0.5),
    Workload("flood", Program.LOOPS, 2, 4000),
    Workload("eager-decode", Program.MODEL, 3, time_share=5, window_operations=312),
    Workload("graph-decode", Program.MODEL, 0.47, time_share=0.75),
    Workload(
        "training", Program.MODEL, 30, large=True, time_share=3, window_operations=312
    ),
)
# One long turn, to find the most records a second that tracing keeps up with.
FLOOD = WORKLOADS[2]
