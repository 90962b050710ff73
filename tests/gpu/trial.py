"""One run of one test: its folder, its time limit, its log and its verdict."""

import argparse
import itertools
import json
import os
import shlex
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import machine
from report import Counts, Report, Row
from toolchain import PROGRAMS, Failure, Source, Toolchain

Command = Sequence[str | Path]
LOGGED_CHARACTERS = 6000


@dataclass(frozen=True)
class Output:
    status: int
    stdout: str
    stderr: str
    seconds: float

    def result(self) -> Any:
        """What the program says that it did: JSON on a line that starts with `result `."""
        for line in self.stdout.splitlines():
            if line.startswith("result "):
                return json.loads(line.removeprefix("result "))
        raise Failure("the program printed no result")


def script(name: str, *arguments: object) -> list[str]:
    return [sys.executable, str(PROGRAMS / name), *map(str, arguments)]


class Trial:
    """Failed checks are collected, so that one run shows all of them. `Failure` ends the test."""

    def __init__(
        self,
        options: argparse.Namespace,
        toolchain: Toolchain,
        folder: Path,
        limit_seconds: float,
        cupti: Path | None,
    ) -> None:
        self.options = options
        self.folder = folder
        self.warplight: str = options.warplight
        self.log: list[str] = []
        self.failures: list[str] = []
        self.notes: list[str] = []
        self._toolchain = toolchain
        self._deadline = time.monotonic() + limit_seconds
        self._environment = {"WARPLIGHT_CUPTI": str(cupti)} if cupti else {}
        self._commands = itertools.count(1)

    def binary(self, source: Source) -> Path:
        return self._toolchain.binary(source)

    def seconds_left(self) -> float:
        return max(self._deadline - time.monotonic(), 0)

    def run(
        self,
        command: Command,
        env: Mapping[str, str] | None = None,
        status: int | None = 0,
        log_stdout: bool = True,
    ) -> Output:
        """Runs a command, which must exit with `status` unless that is None."""
        words = [str(word) for word in command]
        variables = {**self._environment, **(env or {})}
        self.log.append(
            "$ " + shlex.join([*(f"{k}={v}" for k, v in variables.items()), *words])
        )
        number = next(self._commands)
        # Files, because a child that outlives the command would hold a pipe open.
        paths = [self.folder / f"{number}.{name}" for name in ("stdout", "stderr")]
        started = time.monotonic()
        with paths[0].open("wb") as out, paths[1].open("wb") as err:
            process = subprocess.Popen(
                words,
                cwd=self.folder,
                env={
                    **os.environ,
                    "PYTHONUNBUFFERED": "1",
                    "PYTHONFAULTHANDLER": "1",
                    **variables,
                },
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        try:
            code = process.wait(self.seconds_left())
        except subprocess.TimeoutExpired:
            code = None
            self.log.append(machine.describe_threads(process.pid))
        finally:
            machine.kill_group(process)
        seconds = time.monotonic() - started
        stdout, stderr = (path.read_text(errors="replace") for path in paths)
        shown = (stdout, stderr) if log_stdout else (stderr,)
        self.log += [
            text[-LOGGED_CHARACTERS:].rstrip() for text in shown if text.strip()
        ]
        self.log.append(f"[status {code} after {seconds:.1f} s]")
        name = " ".join(Path(word).name for word in words[:2])
        if code is None:
            raise Failure(
                f"{name} was still running at the time limit, after {seconds:.0f} s"
            )
        if status is not None and code != status:
            raise Failure(
                f"{name} exited with {code}, not {status}: {stderr.strip()[-250:]}"
            )
        return Output(code, stdout, stderr, seconds)

    def record(
        self,
        command: Command,
        flags: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        status: int | None = 0,
        into: str = "recording",
    ) -> Output:
        record = [self.warplight, "record", "-o", into, *flags, "--"]
        output = self.run([*record, *command], env, status=None)
        if status is not None and output.status != status:
            bare = self.run(command, status=None)
            raise Failure(
                f"exited with {output.status}, not {status}, and with {bare.status} "
                f"without Warplight: {(bare.stderr or output.stderr).strip()[-250:]}"
            )
        return output

    def report(
        self, source: str | Path = "recording", by: str = "range,kernel"
    ) -> Report:
        command = [self.warplight, "report", source, "--by", by, "--format", "json"]
        report = Report(self.run(command, log_stdout=False).stdout)
        self.log.append(str(report))
        return report

    def complete_report(
        self, source: str = "recording", by: str = "range,kernel"
    ) -> Report:
        """The report of a trace that must have lost nothing."""
        report = self.report(source, by)
        self.check(not report.estimated, f"{source} is marked as an estimate")
        for kind in ("dropped", "invalid_time", "unattributed"):
            self.equal(f"{source}: lost.{kind}", report.lost[kind], 0)
        return report

    def nsys(self, command: Command) -> Path:
        """Profiles a command with nsys and returns the SQLite export."""
        output = self.folder / "nsys"
        self.run(
            [
                *machine.nsys_profile(self.options.nsys, output),
                "--export=sqlite",
                *command,
            ]
        )
        export = output.with_suffix(".sqlite")
        if not export.exists():
            raise Failure(
                "nsys made no export; its importer may lack a library such as libdw"
            )
        return export

    def note(self, text: str) -> None:
        """Adds a measurement to the final table."""
        self.notes.append(text)

    def check(self, holds: bool, otherwise: str) -> None:
        if not holds:
            self.failures.append(otherwise)

    def equal(self, what: str, actual: object, expected: object) -> None:
        self.check(actual == expected, f"{what}: got {actual}, expected {expected}")

    def within(
        self, what: str, actual: float, expected: float, percent: float
    ) -> float:
        """Returns the difference in percent."""
        if expected <= 0:
            raise Failure(f"{what}: the reference is {expected}")
        difference = 100 * (actual / expected - 1)
        self.check(
            abs(difference) <= percent,
            f"{what}: got {actual:.0f}, expected {expected:.0f} ({difference:+.1f}%)",
        )
        return difference

    def exactly(self, rows: Iterable[Row], expected: Counts) -> None:
        """The rows hold these operations under these paths, and no others."""
        actual: Counter[tuple[str, str]] = Counter()
        for row in rows:
            actual[row.path, row.name] += row.count
        for key in sorted({*actual, *expected}):
            self.equal(
                f"{key[1][:60]} under '{key[0]}'", actual[key], expected.get(key, 0)
            )
