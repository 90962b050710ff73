"""The output of `warplight report --format json`."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

UPLOAD = "[CUDA memcpy Host-to-Device]"
DOWNLOAD = "[CUDA memcpy Device-to-Host]"
DEVICE_COPY = "[CUDA memcpy Device-to-Device]"
MEMSET = "[CUDA memset]"

# Operations by range path, joined with "/", and name.
Counts = dict[tuple[str, str], int]


@dataclass(frozen=True)
class Row:
    path: str
    name: str
    count: int
    total_ns: int
    fields: dict[str, Any]

    @property
    def is_kernel(self) -> bool:
        return not self.name.startswith("[CUDA ")

    def is_under(self, path: str) -> bool:
        return f"{self.path}/".startswith(f"{path}/")


class Report:
    def __init__(self, text: str) -> None:
        document = json.loads(text)
        self.rows = [
            Row(
                "/".join(row.get("range") or []),
                row.get("kernel", ""),
                row["count"],
                row["total_ns"],
                row,
            )
            for row in document.pop("rows")
        ]
        self.estimated: bool = document["estimated"]
        self.lost: dict[str, int] = document["lost"]
        self.summary: dict[str, Any] = document

    def under(self, path: str) -> list[Row]:
        return [row for row in self.rows if row.is_under(path)]

    def kernels(self) -> list[Row]:
        return [row for row in self.rows if row.is_kernel]

    def __str__(self) -> str:
        lines = [
            f"{r.count:>10} {r.total_ns:>14} {r.path} | {r.name[:100]}"
            for r in self.rows
        ]
        return "\n".join([json.dumps(self.summary), *lines[:150]])


def count(rows: Iterable[Row]) -> int:
    return sum(row.count for row in rows)


def total_ns(rows: Iterable[Row]) -> int:
    return sum(row.total_ns for row in rows)


def counts_by_name(rows: Iterable[Row]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for row in rows:
        counts[row.name] += row.count
    return counts


def times_by_name(rows: Iterable[Row]) -> Counter[str]:
    times: Counter[str] = Counter()
    for row in rows:
        times[row.name] += row.total_ns
    return times
