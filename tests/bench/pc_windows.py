"""Measures what PC sampling adds to sample mode, at the default budget. See docs/pc-sampling.md."""

import argparse
import dataclasses
import os
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "gpu"))

import contenders
import machine
from results import Series, ratio
from toolchain import Failure, Toolchain
from tournament import START_SECONDS, TURN_SECONDS, WARM_UP_SECONDS, reserve_core
from worker import Worker
from workloads import WORKLOADS, Program, Workload

OPENED = re.compile(r"PC sampling opened in (\d+) ms")
CLOSED = re.compile(r"PC sampling closed in (\d+) ms; the period is ([\d.]+) s")
TURN_MS = 10
LONGEST_SECONDS = 300
# The last rounds before a window may hold its opening, which is counted as the agent timed it.
SPOILED_ROUNDS = 2


class Duel:
    """One process with PC sampling, and several without."""

    def __init__(self, workload: Workload, workers: list[Worker], core: int) -> None:
        self.workload = workload
        self.sampled, *self.others = workers
        self.core = core
        self.steps = workload.steps(TURN_MS)
        self.deadline = time.monotonic() + LONGEST_SECONDS
        self.ours, self.base = Series(), Series()

    def turn(self, worker: Worker, untimed: int = 1) -> float:
        """Returns the nanoseconds of a step."""
        if time.monotonic() > self.deadline:
            raise Failure(f"no window came and went: {self.sampled.output()[-300:]}")
        os.sched_setaffinity(worker.pid, {self.core})
        worker.request(self.workload.name, untimed, self.steps)
        taken = worker.answer(TURN_SECONDS)
        os.sched_setaffinity(worker.pid, os.sched_getaffinity(0))
        return taken / self.steps

    def is_open(self) -> bool:
        said = self.sampled.output()
        return len(OPENED.findall(said)) >= len(CLOSED.findall(said))

    def run_through_window(self) -> list[float]:
        times = []
        while self.is_open():
            times.append(self.turn(self.sampled, untimed=0))
        return times

    def run_to_window(self) -> None:
        self.deadline = time.monotonic() + LONGEST_SECONDS
        while not self.is_open():
            self.ours.rounds.append([self.turn(self.sampled)])
            self.base.rounds.append([self.turn(worker) for worker in self.others])
        del self.ours.rounds[-SPOILED_ROUNDS:], self.base.rounds[-SPOILED_ROUNDS:]

    def row(self, seconds: float) -> str:
        self.run_through_window()
        earlier_windows = len(OPENED.findall(self.sampled.output()))
        inside: list[float] = []
        end = time.monotonic() + seconds
        while not inside or time.monotonic() < end:
            self.run_to_window()
            inside += self.run_through_window()

        said = self.sampled.output()
        openings = [int(ms) for ms in OPENED.findall(said)[earlier_windows:]]
        closings = CLOSED.findall(said)[-len(openings) :]
        closing_ms = statistics.mean(int(ms) for ms, _ in closings)
        period = statistics.mean(float(period) for _, period in closings)
        usual = statistics.mean(self.ours.times())
        extra_ms = sum(ns - usual for ns in inside) * self.steps / 1e6
        lost_ms = (sum(openings) + extra_ms) / len(openings)
        between = usual / statistics.mean(self.base.times())
        totals = [sum(times) for times in zip(*self.base.rounds, strict=True)]
        spread = statistics.stdev(totals) / statistics.mean(totals)
        cells = [
            self.workload.name,
            ratio(self.ours, self.base, spread),
            str(len(openings)),
            f"{statistics.mean(openings):.0f} ms",
            f"{closing_ms:.0f} ms",
            f"{lost_ms:.0f} ms in {period:.0f} s",
            f"{between / (1 - lost_ms / 1000 / period):.3f}",
        ]
        return f"| {' | '.join(cells)} |"


def measure(workload: Workload, options: argparse.Namespace, folder: Path) -> str:
    toolchain = Toolchain(options)
    plain = contenders.built_in("sample", options, toolchain)
    plain = dataclasses.replace(plain, adapts=False)
    env = plain.env | {"WARPLIGHT_PC_SAMPLING": "1", "WARPLIGHT_LOG": "info"}
    entrants = [dataclasses.replace(plain, env=env), *[plain] * options.copies]
    workers = [
        contender.start(workload, toolchain, folder / f"{workload.name}-{index}", 1)
        for index, contender in enumerate(entrants)
    ]
    try:
        for worker in workers:
            worker.await_start(time.monotonic() + START_SECONDS)
            worker.request(workload.name, 1, 3)
        for worker in workers:
            worker.answer(WARM_UP_SECONDS)
        return Duel(workload, workers, options.core).row(options.seconds)
    finally:
        for worker in workers:
            worker.finish(0)


def main() -> None:
    models = {it.name: it for it in WORKLOADS if it.program is Program.MODEL}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--workloads", nargs="+", choices=models, default=["graph-decode", "training"])
    add("--warplight", default="warplight", help="default: the one on PATH")
    add("--cupti", type=Path, help="default: PyTorch's")
    add("--copies", type=int, default=3, help="processes without PC sampling (3)")
    add("--seconds", type=float, default=60, help="ends with the next window (60)")
    Toolchain.add_options(parser)
    options = parser.parse_args()
    if options.copies < 2:
        parser.error("--copies must be at least 2")
    options.core = reserve_core()
    print(machine.describe_gpu())
    print("| | Between | Windows | Opening | Closing | Lost to each | In all |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="warplight-") as scratch:
        for name in options.workloads:
            print(measure(models[name], options, Path(scratch)), flush=True)


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"error: {failure}")
