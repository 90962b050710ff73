"""The benchmark's measurements, and the tables made from them."""

import math
import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from contenders import BASELINES
from workloads import FLOOD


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
    coverage: float | None = None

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


def spread_of_processes(all_series: dict[str, Series]) -> float:
    """The relative standard deviation between one contender's processes, pooled over all."""
    squares, freedom = 0.0, 0
    for series in all_series.values():
        totals = [sum(times) for times in zip(*series.rounds, strict=False)]
        squares += sum((total / statistics.mean(totals) - 1) ** 2 for total in totals)
        freedom += max(len(totals) - 1, 0)
    return math.sqrt(squares / freedom) if freedom else 0


def ratio(ours: Series, base: Series, spread: float) -> str:
    """All rounds together, give or take two standard errors of rounds or of processes."""
    rounds = list(zip(ours.times(), base.times(), strict=False))
    base_ns = statistics.mean(b for _, b in rounds)
    whole = statistics.mean(a for a, _ in rounds) / base_ns
    if len(rounds) < 2:
        return f"{whole:.3f}"
    residual = statistics.stdev(a - whole * b for a, b in rounds) / base_ns
    of_rounds = residual / math.sqrt(len(rounds))
    of_processes = (
        whole * spread * math.sqrt(1 / len(ours.rounds[0]) + 1 / len(base.rounds[0]))
    )
    return f"{whole:.3f} ± {2 * max(of_rounds, of_processes):.3f}"


def added_memory(ours: Series, base: Series) -> str:
    if not (ours.resident_mib and base.resident_mib):
        return ""
    return f"{statistics.median(ours.resident_mib) - statistics.median(base.resident_mib):+.0f}"


def bytes_per_operation(series: Series) -> str:
    if not (series.recorded_bytes and series.recorded_operations):
        return ""
    return f"{series.recorded_bytes / series.recorded_operations:.1f}"


def share_recorded(series: Series) -> str:
    return f"{series.coverage:.1%}" if series.coverage else ""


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


def ratio_of(ours: str, base: str) -> Cell:
    def cell(all_series: dict[str, Series]) -> str:
        spread = spread_of_processes(all_series)
        return between(ours, base, lambda a, b: ratio(a, b, spread))(all_series)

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
        *((f"{ours} / {base}", ratio_of(ours, base)) for ours, base in pairs),
    ]
    memory = [
        ("trace", "empty"),
        ("trace", "bare"),
        ("standby", "bare"),
    ]
    resources = [
        *(
            (f"{name}: records a second", of(name, records_per_second))
            for name in ("empty", "trace")
        ),
        ("sample: operations recorded", of("sample", share_recorded)),
        ("trace: bytes an operation on disk", of("trace", bytes_per_operation)),
        *(
            (f"{a} less {b}: resident MiB", between(a, b, added_memory))
            for a, b in memory
        ),
    ]
    parts = [
        f"{results.machine}\n",
        table("Time, with two standard errors", timed, ratios),
        table("Throughput, disk and memory", results.series, resources),
        *(f"Lost by {name}: {lost}" for name, lost in results.lost.items()),
        *(f"PROBLEM: {problem}" for problem in results.problems),
    ]
    return "\n".join(part for part in parts if part)
