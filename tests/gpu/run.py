"""Runs Warplight's tests that need a real GPU. See docs/benchmarks.md."""

import argparse
import importlib
import sys
import tarfile
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

import machine
from registry import TESTS, Test
from toolchain import REPOSITORY, Failure, Toolchain
from trial import Trial

GROUPS = ("tracing", "attribution", "sampling", "comparison", "safety", "pc", "windows")
LARGEST_KEPT_FILE = 2 << 20


@dataclass(frozen=True)
class Outcome:
    name: str
    seconds: float
    trial: Trial

    def headline(self) -> str:
        verdict = "FAIL" if self.trial.failures else "ok"
        return f"{verdict:<5}{self.name:<44}{self.seconds:>6.1f} s  {'; '.join(self.trial.notes)}"

    def summary(self) -> str:
        failures = self.trial.failures
        lines = [
            self.headline(),
            *(f"       {' '.join(failure.split())[:320]}" for failure in failures[:4]),
        ]
        if len(failures) > 4:
            lines.append(f"       and {len(failures) - 4} more")
        return "\n".join(lines)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="tests or groups (default: all)")
    add(
        "--skip",
        action="append",
        default=[],
        metavar="NAME",
        help="leave out a test or group",
    )
    add("--list", action="store_true", help="print the chosen tests and stop")
    add("--warplight", default="warplight", help="default: the one on PATH")
    add("--nsys", default="nsys", help="default: the one on PATH")
    add("--ncu", default="ncu", help="default: the one on PATH")
    add("--bpftrace", default="bpftrace", help="default: the one on PATH")
    add(
        "--cupti",
        type=Path,
        action="append",
        default=[],
        help="another libcupti; repeatable",
    )
    add(
        "--jobs",
        type=int,
        default=8,
        help="counting tests run at once (default: %(default)s)",
    )
    add(
        "--seconds",
        type=float,
        default=10,
        help="length of a sampled run (default: %(default)s)",
    )
    add(
        "--soak", type=int, default=50_000_000, help="operations (default: %(default)s)"
    )
    add(
        "--out",
        type=Path,
        default=REPOSITORY / "target" / "gpu-tests",
        help="folder for logs",
    )
    add("--keep", action="store_true", help="keep the files of tests that pass, too")
    Toolchain.add_options(parser)
    options = parser.parse_intermixed_args()
    known = {*GROUPS, *(test.name for test in TESTS)}
    if unknown := {*options.names, *options.skip} - known:
        parser.error(f"no such test or group: {', '.join(sorted(unknown))}; see --list")
    if missing := [str(path) for path in options.cupti if not path.is_file()]:
        parser.error(f"no such CUPTI library: {', '.join(missing)}")
    if options.jobs < 1 or options.seconds <= 0 or options.soak < 1:
        parser.error("--jobs, --seconds and --soak must be positive")
    return options


def run_tests(
    tests: list[Test], options: argparse.Namespace, toolchain: Toolchain, scratch: Path
) -> list[Outcome]:
    def run(test: Test, cupti: Path | None) -> Outcome:
        name = f"{test.group}.{test.name}" + (f".{cupti.name}" if cupti else "")
        folder = Path(tempfile.mkdtemp(prefix=f"{test.name}-", dir=scratch))
        limit = test.limit_seconds + (
            2 * options.seconds if test.group == "sampling" else 0
        )
        trial = Trial(options, toolchain, folder, limit, cupti)
        started = time.monotonic()
        try:
            test.body(trial)
        except Failure as failure:
            trial.failures.append(str(failure))
        except Exception as error:  # noqa: BLE001 (a fault in one test must not stop the others)
            trial.log.append(traceback.format_exc())
            trial.failures.append(repr(error))
        return Outcome(name, time.monotonic() - started, trial)

    outcomes = []

    # Each is written as it ends, so that a run that is cut short still tells what it found.
    def finish(outcome: Outcome) -> None:
        outcomes.append(outcome)
        print(outcome.headline(), flush=True)
        failures = [f"FAILED: {failure}" for failure in outcome.trial.failures]
        with (options.out / "tests.log").open("a") as log:
            print(
                f"===== {outcome.headline()}",
                *outcome.trial.log,
                *failures,
                sep="\n",
                file=log,
            )

    extra = [path.absolute() for path in options.cupti]
    runs = [
        (t, cupti) for t in tests for cupti in [None, *(extra if t.each_cupti else [])]
    ]
    # The slowest start first.
    together = sorted(
        (r for r in runs if not r[0].alone), key=lambda r: -r[0].limit_seconds
    )
    with ThreadPoolExecutor(options.jobs) as pool:
        for future in as_completed([pool.submit(run, *each) for each in together]):
            finish(future.result())
    for test, cupti in runs:
        if test.alone:
            finish(run(test, cupti))
    return outcomes


def archive(outcomes: list[Outcome], path: Path) -> None:
    def small(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        return member if member.size <= LARGEST_KEPT_FILE else None

    with tarfile.open(path, "w:gz", compresslevel=3) as files:
        for outcome in outcomes:
            files.add(outcome.trial.folder, outcome.name, filter=small)


def main() -> int:
    for group in GROUPS:
        importlib.import_module(group)
    options = parse_options()
    wanted, unwanted = set(options.names or GROUPS), set(options.skip)
    tests = [
        t
        for t in TESTS
        if {t.group, t.name} & wanted and not {t.group, t.name} & unwanted
    ]
    if not tests:
        raise Failure("no test is chosen")
    if options.list:
        for test in tests:
            print(f"{test.group:<13}{test.name}{' (alone)' if test.alone else ''}")
        return 0
    if not options.build_only:
        print(machine.describe_gpu(), flush=True)
        options.warplight = machine.executable(options.warplight, "--warplight")
    toolchain = Toolchain(options)
    toolchain.build(source for test in tests for source in test.sources)
    if options.build_only:
        if toolchain.errors:
            raise Failure("\n".join(toolchain.errors.values()))
        return 0

    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "tests.log").write_text("")
    with tempfile.TemporaryDirectory(
        prefix="warplight-", ignore_cleanup_errors=True
    ) as scratch:
        outcomes = run_tests(tests, options, toolchain, Path(scratch))
        failed = [outcome for outcome in outcomes if outcome.trial.failures]
        archive(outcomes if options.keep else failed, options.out / "files.tar.gz")
    if failed:
        print("\nFailures:", *(outcome.summary() for outcome in failed), sep="\n")
    print(
        f"\n{len(outcomes) - len(failed)} passed, {len(failed)} failed; logs in {options.out}"
    )
    return 1 if failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"error: {failure}")
