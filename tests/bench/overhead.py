"""Measures what Warplight and other profilers cost a program on a GPU. See docs/benchmarks.md."""

import argparse
import dataclasses
import json
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "gpu"))

import contenders
import machine
from results import Results, markdown
from toolchain import REPOSITORY, Failure, Toolchain
from tournament import Tournament
from workloads import WORKLOADS


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    workloads = [workload.name for workload in WORKLOADS]
    add("--workloads", nargs="+", choices=workloads, default=workloads)
    add("--contenders", nargs="+", choices=contenders.NAMES, default=contenders.NAMES)
    add(
        "--inject",
        type=contenders.injected,
        action="append",
        default=[],
        metavar="NAME=PATH[,VARIABLE=VALUE...]",
        help="another library for CUDA_INJECTION64_PATH; repeatable",
    )
    add("--warplight", default="warplight", help="default: the one on PATH")
    add("--nsys", default="nsys", help="default: the one on PATH")
    add(
        "--cupti",
        type=Path,
        help="for Warplight and the empty client (default: PyTorch's)",
    )
    add(
        "--seconds",
        type=float,
        default=10,
        help="for the launch loop; the others get multiples (default: %(default)s)",
    )
    add(
        "--turn-ms",
        type=float,
        default=10,
        help="bare length of a turn (default: %(default)s)",
    )
    add(
        "--copies",
        type=int,
        default=3,
        help="processes per contender (default: %(default)s)",
    )
    add(
        "--large-copies",
        type=int,
        default=1,
        help="how many of those also train, at 7 GiB each (default: %(default)s)",
    )
    add(
        "--out",
        type=Path,
        default=REPOSITORY / "target" / "gpu-bench",
        help="folder for results",
    )
    Toolchain.add_options(parser)
    options = parser.parse_args()
    if min(options.seconds, options.turn_ms, options.copies) <= 0:
        parser.error("--seconds, --turn-ms and --copies must be positive")
    if len({contender.name for contender in options.inject}) < len(options.inject):
        parser.error("each --inject needs a name of its own")
    return options


def save(tournament: Tournament, out: Path) -> None:
    (out / "overhead.md").write_text(markdown(tournament.results) + "\n")
    (out / "overhead.json").write_text(
        json.dumps(dataclasses.asdict(tournament.results))
    )
    outputs = (player.worker.output()[-4000:] for player in tournament.players)
    (out / "overhead.log").write_text("\n".join(outputs))


def main() -> int:
    options = parse_options()
    toolchain = Toolchain(options)
    toolchain.build([contenders.LOOPS, contenders.EMPTY_CLIENT])
    if toolchain.errors:
        raise Failure("\n".join(toolchain.errors.values()))
    if options.build_only:
        return 0

    tournament = Tournament(options, Results(machine.describe_gpu()))
    chosen = []
    for name in dict.fromkeys(["bare", *options.contenders]):
        try:
            chosen.append(contenders.built_in(name, options, toolchain))
        except Failure as failure:
            tournament.problem(f"{name}: {failure}")
    workloads = [
        workload for workload in WORKLOADS if workload.name in options.workloads
    ]
    options.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        prefix="warplight-", ignore_cleanup_errors=True
    ) as scratch:
        try:
            tournament.start(
                [*chosen, *options.inject], workloads, toolchain, Path(scratch)
            )
            for workload in workloads:
                tournament.play(workload)
                # So that a run that is cut short still leaves what it measured.
                save(tournament, options.out)
        finally:
            tournament.let_go(tournament.players)
        tournament.audit()
        save(tournament, options.out)
    tournament.progress(f"results in {options.out}")
    print(markdown(tournament.results))
    return 1 if tournament.results.problems else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"error: {failure}")
