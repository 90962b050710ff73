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

    def row(self) -> str:
        self.run_through_window()
        ours, base = Series(), Series()
        while not self.is_open():
            ours.rounds.append([self.turn(self.sampled)])
            base.rounds.append([self.turn(worker) for worker in self.others])
        inside = self.run_through_window()
        del ours.rounds[-SPOILED_ROUNDS:], base.rounds[-SPOILED_ROUNDS:]

        said = self.sampled.output()
        opening_ms = int(OPENED.findall(said)[-1])
        closing_ms, period = map(float, CLOSED.findall(said)[-1])
        usual = statistics.mean(ours.times())
        lost_ms = opening_ms + sum(ns - usual for ns in inside) * self.steps / 1e6
        share = lost_ms / 1000 / period
        whole = usual / statistics.mean(base.times()) / (1 - share)
        totals = [sum(times) for times in zip(*base.rounds, strict=True)]
        spread = statistics.stdev(totals) / statistics.mean(totals)
        return (
            f"| {self.workload.name} | {ratio(ours, base, spread)} | {opening_ms} ms "
            f"| {closing_ms:.0f} ms | {lost_ms:.0f} ms in {period:g} s | {whole:.3f} |"
        )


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
        return Duel(workload, workers, options.core).row()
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
    Toolchain.add_options(parser)
    options = parser.parse_args()
    if options.copies < 2:
        parser.error("--copies must be at least 2")
    options.core = reserve_core()
    print(machine.describe_gpu())
    print("| | Between windows | Opening | Closing | Lost to a window | In all |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="warplight-") as scratch:
        for name in options.workloads:
            print(measure(models[name], options, Path(scratch)), flush=True)


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"error: {failure}")
