"""Starts every contender's processes, and gives them the machine in turns."""

import argparse
import contextlib
import os
import random
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from contenders import RECORDING, Contender
from report import Report, count
from results import Results, Series
from toolchain import Failure, Toolchain
from worker import Worker
from workloads import FLOOD, Workload

START_SECONDS, WARM_UP_SECONDS, TURN_SECONDS, EXIT_SECONDS = 90, 45, 15, 20
FLOOD_MS = 1000
# Rounds are played for this long before they count, while sample mode finds its rate.
LEAD_IN_SECONDS = 3
# For the agent to write what it holds.
SETTLE_SECONDS = 0.5


@dataclass(eq=False)
class Player:
    contender: Contender
    workloads: list[Workload]
    copy: int
    worker: Worker
    failed: bool = False
    gone: bool = False
    steps: Counter[Workload] = field(default_factory=Counter)

    def request(self, workload: Workload, timed: int) -> None:
        # The untimed steps refill the caches and bring this process's context onto the GPU.
        untimed = max(1, timed // 5)
        self.steps[workload] += untimed + timed
        self.worker.request(workload.name, untimed, timed)

    def recording_bytes(self) -> int:
        return sum(
            path.stat().st_size for path in (self.worker.folder / RECORDING).glob("*")
        )

    def proc(self, name: str) -> str:
        return Path(f"/proc/{self.worker.pid}/{name}").read_text()


def reserve_core() -> int:
    """Moves us, and so every worker, off one core and its twin. Returns that core."""
    cores = os.sched_getaffinity(0)
    core = max(cores)
    twins = {core}
    with contextlib.suppress(OSError):
        siblings = Path(
            f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list"
        )
        twins |= {int(number) for number in re.findall(r"\d+", siblings.read_text())}
    os.sched_setaffinity(0, cores - twins or cores)
    return core


class Tournament:
    def __init__(self, options: argparse.Namespace, results: Results) -> None:
        self.options = options
        self.results = results
        self.players: list[Player] = []
        self.core = reserve_core()
        self.began = time.monotonic()

    def progress(self, text: str) -> None:
        print(
            f"[{time.monotonic() - self.began:5.1f} s] {text}",
            file=sys.stderr,
            flush=True,
        )

    def problem(self, text: str) -> None:
        self.results.problems.append(text)
        self.progress(text)

    @contextlib.contextmanager
    def guarding(self, player: Player) -> Iterator[None]:
        """A process that fails leaves the tournament, and the others play on."""
        try:
            yield
        except (Failure, OSError, subprocess.SubprocessError) as failure:
            player.failed = True
            player.worker.finish(0)
            self.problem(f"{player.worker.folder.name}: {failure}")

    def start(
        self,
        contenders: list[Contender],
        workloads: list[Workload],
        tools: Toolchain,
        folder: Path,
    ) -> None:
        plan = [
            (contender, copy, group)
            for contender in contenders
            for copy in range(1 if contender.single else self.options.copies)
            for group in self.processes_of(contender, copy, workloads)
        ]
        rivals = Counter(workload for _, _, group in plan for workload in group)
        for contender, copy, group in plan:
            program = group[0].program
            label = group[0].name if contender.adapts else program.value
            home = folder / f"{contender.name}-{label}-{copy}"
            worker = contender.start(group[0], tools, home, rivals[group[0]])
            self.players.append(Player(contender, group, copy, worker))
        deadline = time.monotonic() + START_SECONDS
        for player in self.players:
            with self.guarding(player):
                player.worker.await_start(deadline)
                if player.contender.library not in player.proc("maps"):
                    raise Failure(f"{player.contender.library} was not loaded")
        self.progress(f"started {len(self.players)} processes")

    def processes_of(
        self, contender: Contender, copy: int, workloads: list[Workload]
    ) -> list[list[Workload]]:
        """The workloads that each process of this copy runs."""
        floods = copy == 0 and contender.name in ("empty", "trace")
        own = [w for w in workloads if floods or w is not FLOOD]
        own = [w for w in own if copy < self.options.large_copies or not w.large]
        groups = [[w for w in own if w.program is it] for it in contender.programs]
        if contender.adapts:
            groups = [[workload] for group in groups for workload in group]
        return list(filter(None, groups))

    def play(self, workload: Workload) -> None:
        def entrants() -> list[Player]:
            return [p for p in self.players if workload in p.workloads and not p.failed]

        if workload.large:
            self.let_go([p for p in self.players if workload not in p.workloads])
        sizes = {player: player.recording_bytes() for player in entrants()}
        series = {
            p.contender.name: Series(workload.operations_per_step) for p in entrants()
        }
        self.results.series[workload.name] = series

        for player in entrants():
            player.request(workload, 3)
        deadline = time.monotonic() + WARM_UP_SECONDS
        for player in entrants():
            with self.guarding(player):
                player.worker.answer(deadline - time.monotonic())

        steps = workload.steps(FLOOD_MS if workload is FLOOD else self.options.turn_ms)
        end = time.monotonic() + LEAD_IN_SECONDS
        while workload is not FLOOD and entrants() and time.monotonic() < end:
            self.play_round(entrants(), workload, steps)
        end = time.monotonic() + self.options.seconds * workload.time_share
        rounds = 0
        while entrants() and (
            rounds < 1 if workload is FLOOD else rounds < 3 or time.monotonic() < end
        ):
            for name, times in self.play_round(entrants(), workload, steps).items():
                series[name].rounds.append(times)
            rounds += 1

        time.sleep(SETTLE_SECONDS)
        for player in entrants():
            with self.guarding(player):
                own = series[player.contender.name]
                pages = int(player.proc("statm").split()[1])
                own.resident_mib.append(pages * os.sysconf("SC_PAGE_SIZE") / 2**20)
                if player.copy == 0:
                    own.recorded_bytes = player.recording_bytes() - sizes[player]
        self.progress(f"{workload.name}: {rounds} rounds")

    def play_round(
        self, players: list[Player], workload: Workload, steps: int
    ) -> dict[str, list[float]]:
        """Returns each contender's nanoseconds a step, by process."""
        times: dict[str, list[float]] = {}
        # One process of each contender after another, since the machine's speed drifts.
        shuffled = random.sample(players, len(players))
        for player in sorted(shuffled, key=lambda player: player.copy):
            with self.guarding(player):
                step_ns = self.turn(player, workload, steps) / steps
                times.setdefault(player.contender.name, []).append(step_ns)
        return times

    def turn(self, player: Player, workload: Workload, steps: int) -> int:
        # Only the launching thread is pinned: a profiler's own threads run on other cores, as they
        # would in use. The flood's threads would inherit the pin, so it has none.
        if workload is not FLOOD:
            os.sched_setaffinity(player.worker.pid, {self.core})
        player.request(workload, steps)
        taken = player.worker.answer(TURN_SECONDS + 3 * steps * workload.step_ms / 1000)
        os.sched_setaffinity(player.worker.pid, os.sched_getaffinity(0))
        return taken

    def let_go(self, players: list[Player]) -> None:
        players = [player for player in players if not player.gone]
        for player in players:
            player.gone = True
            player.contender.discard_profile(player.worker)
            player.worker.release()
        deadline = time.monotonic() + EXIT_SECONDS
        for player in players:
            status = player.worker.finish(deadline - time.monotonic())
            if status != 0 and not player.contender.nsys and not player.failed:
                self.problem(f"{player.worker.folder.name}: exit status {status}")

    def audit(self) -> None:
        """Checks that the baseline and Warplight did the work that they were timed for."""
        for player in self.players:
            with self.guarding(player):
                if player.failed or player.copy != 0:
                    continue
                name, output = player.contender.name, player.worker.output()
                if name in ("trace", "sample", "pc"):
                    self.audit_recording(player)
                if name in ("empty", "empty-paused") and not re.search(
                    r"received [1-9]", output
                ):
                    raise Failure("the empty client received no records")
                if complaint := re.search(r"^warplight: .*", output, re.MULTILINE):
                    self.progress(f"{player.worker.folder.name}: {complaint[0]}")

    def audit_recording(self, player: Player) -> None:
        folder = player.worker.folder
        command = [
            self.options.warplight,
            "report",
            folder / RECORDING,
            "--by",
            "range",
        ]
        done = subprocess.run(
            [*command, "--format", "json"],
            capture_output=True,
            text=True,
            timeout=90,
            check=False,
        )
        if done.returncode != 0:
            raise Failure(f"warplight report failed: {done.stderr.strip()[-300:]}")
        report = Report(done.stdout)
        self.results.lost[folder.name] = report.lost
        if report.summary.get("pc_sampling", {}).get("samples") == 0:
            self.problem(f"{folder.name}: no PC samples")
        if report.lost["dropped"]:
            self.problem(f"{folder.name}: dropped {report.lost['dropped']} operations")
        for workload, steps in player.steps.items():
            recorded = count(report.under(workload.name))
            series = self.results.series[workload.name][player.contender.name]
            series.recorded_operations = recorded
            series.coverage = report.summary["total"].get("coverage")
            ran = steps * (workload.operations_per_step or 0)
            if not report.estimated and (recorded == 0 or ran not in (0, recorded)):
                self.problem(
                    f"{folder.name}: {recorded} operations in {steps} of {workload.name}"
                )
