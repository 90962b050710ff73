"""The benchmark's measurements, and the tables made from them."""

import random
import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from contenders import BASELINES
from workloads import FLOOD

RESAMPLES = 400


@dataclass
class Series:
    """One contender on one workload."""

    operations_per_step: int | None = None
    # For each round, the nanoseconds per step in each process.
    rounds: list[list[float]] = field(default_factory=list)
    # For each process, after its last turn.
    resident_mib: list[float] = field(default_factory=list)
    # From the first process's recording.
    recorded_operations: int | None = None
    recorded_bytes: int | None = None

    def times(self) -> list[float]:
        return [statistics.mean(processes) for processes in self.rounds]


@dataclass
class Results:
    machine: str
    # By workload, then contender.
    series: dict[str, dict[str, Series]] = field(default_factory=dict)
    # By contender and program, as `warplight report` gives it.
    lost: dict[str, dict[str, int]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


Cell = Callable[[dict[str, Series]], str]


def ratio(ours: Series, base: Series) -> str:
    """All rounds together, with a 95% margin from resampling both rounds and processes."""
    rounds = list(zip(ours.rounds, base.rounds, strict=False))
    draw = random.Random(0)

    def resampled() -> float:
        chosen = draw.choices(rounds, k=len(rounds))
        totals = []
        for side in zip(*chosen, strict=True):
            processes = [sum(times) for times in zip(*side, strict=False)]
            totals.append(statistics.mean(draw.choices(processes, k=len(processes))))
        return totals[0] / totals[1]

    whole = sum(ours.times()[: len(rounds)]) / sum(base.times()[: len(rounds)])
    margin = 2 * statistics.stdev(resampled() for _ in range(RESAMPLES))
    return f"{whole:.3f} ± {margin:.3f}"


def added_memory(ours: Series, base: Series) -> str:
    if not (ours.resident_mib and base.resident_mib):
        return ""
    return f"{statistics.median(ours.resident_mib) - statistics.median(base.resident_mib):+.0f}"


def bytes_per_operation(series: Series) -> str:
    if not (series.recorded_bytes and series.recorded_operations):
        return ""
    return f"{series.recorded_bytes / series.recorded_operations:.1f}"


def records_per_second(series: Series) -> str:
    if series.operations_per_step is None:
        return ""
    return f"{series.operations_per_step * 1e9 / statistics.mean(series.times()):,.0f}"


def bare_step(series: Series) -> str:
    return f"{statistics.median(series.times()) / 1000:.0f} µs, {len(series.rounds)} rounds"


def between(ours: str, base: str, describe: Callable[[Series, Series], str]) -> Cell:
    def cell(all_series: dict[str, Series]) -> str:
        pair = [all_series.get(name, Series()) for name in (ours, base)]
        return describe(*pair) if all(series.rounds for series in pair) else ""

    return cell


def of(name: str, describe: Callable[[Series], str]) -> Cell:
    return between(name, name, lambda series, _: describe(series))


def table(
    title: str, columns: dict[str, dict[str, Series]], rows: Iterable[tuple[str, Cell]]
) -> str:
    cells = [
        [label, *(cell(series) for series in columns.values())] for label, cell in rows
    ]
    filled = [row for row in cells if any(row[1:])]
    lines = [["", *columns], ["---"] * (len(columns) + 1), *filled]
    text = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"{title}\n\n{text}\n" if filled else ""


def markdown(results: Results) -> str:
    timed = {
        name: series for name, series in results.series.items() if name != FLOOD.name
    }
    names = dict.fromkeys(
        name for series in timed.values() for name in series if name != "bare"
    )
    pairs = [*((name, "bare") for name in names), *BASELINES.items()]
    ratios = [
        ("bare step", of("bare", bare_step)),
        *((f"{ours} / {base}", between(ours, base, ratio)) for ours, base in pairs),
    ]
    memory = [
        ("trace", "empty"),
        ("trace", "bare"),
        ("sample", "bare"),
        ("standby", "bare"),
    ]
    resources = [
        *(
            (f"{name}: records a second", of(name, records_per_second))
            for name in ("empty", "trace")
        ),
        ("trace: bytes an operation on disk", of("trace", bytes_per_operation)),
        *(
            (f"{a} less {b}: resident MiB", between(a, b, added_memory))
            for a, b in memory
        ),
    ]
    parts = [
        f"{results.machine}\n",
        table("Time, with 95% margins", timed, ratios),
        table("Throughput, disk and memory", results.series, resources),
        *(f"Lost by {name}: {lost}" for name, lost in results.lost.items()),
        *(f"PROBLEM: {problem}" for problem in results.problems),
    ]
    return "\n".join(part for part in parts if part)
