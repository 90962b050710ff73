"""The ways in which the benchmark runs a workload: bare, or under some profiler."""

import argparse
import contextlib
import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import machine
from toolchain import PROGRAMS, Failure, Source, Toolchain
from worker import Worker
from workloads import Program, Workload

LOOPS = Source(Path(__file__).resolve().with_name("loops.cu"))
EMPTY_CLIENT = Source(LOOPS.path.with_name("empty_client.c"))
NAMES = (
    "bare",
    "empty",
    "trace",
    "empty-paused",
    "sample",
    "pc",
    "empty-standby",
    "standby",
    "nsys",
    "torch.profiler",
)
# Warplight's modes, and the empty client that does the same duty.
BASELINES = {"trace": "empty", "sample": "empty-paused", "standby": "empty-standby"}
RECORDING = "recording"


@dataclass(frozen=True)
class Contender:
    name: str
    env: dict[str, str] = field(default_factory=dict)
    nsys: str = ""
    flags: tuple[str, ...] = ()
    # Part of a file name that must be mapped, as proof that the profiler is there.
    library: str = ""
    programs: tuple[Program, ...] = tuple(Program)
    # Those whose cost is far above the differences between processes need only one.
    single: bool = False
    # Sampling adapts to a workload, which takes too many turns if another came before.
    adapts: bool = False

    def start(
        self, workload: Workload, toolchain: Toolchain, folder: Path, rivals: int
    ) -> Worker:
        """`rivals` processes take turns at its first workload, this one included."""
        if workload.program is Program.LOOPS:
            command = [str(toolchain.binary(LOOPS))]
        else:
            command = [sys.executable, str(PROGRAMS / "model_turns.py"), *self.flags]
        env = {"OMP_NUM_THREADS": "1", "PYTHONHASHSEED": "0", **self.env}
        if "WARPLIGHT_MODE" in env:
            env["WARPLIGHT_OUTPUT"] = str(folder / RECORDING)
        if self.adapts:
            # The budget is a share of wall time, and a process runs only during its turns.
            env["WARPLIGHT_BUDGET"] = str(max(0.01, workload.budget_factor / rivals))
            env["WARPLIGHT_WINDOW"] = str(workload.window_operations)
        if self.nsys:
            profile = machine.nsys_profile(self.nsys, folder / "nsys")
            command = [*profile, f"--session-new={session_name(folder)}", *command]
        return Worker(command, env, folder)

    def discard_profile(self, worker: Worker) -> None:
        """Ends nsys's session, which would spend minutes on a report that nobody reads."""
        if self.nsys:
            shutdown = [
                self.nsys,
                "shutdown",
                f"--session={session_name(worker.folder)}",
            ]
            with contextlib.suppress(subprocess.TimeoutExpired):
                subprocess.run(shutdown, capture_output=True, timeout=15, check=False)


def session_name(folder: Path) -> str:
    return f"{folder.name}-{os.getpid()}"


def injected(text: str) -> Contender:
    """Parses NAME=PATH[,VARIABLE=VALUE...]."""
    (name, _, path), *settings = (part.partition("=") for part in text.split(","))
    if (
        not name
        or name in NAMES
        or not all(variable and sign for variable, sign, _ in settings)
    ):
        raise argparse.ArgumentTypeError("expected a new NAME=PATH[,VARIABLE=VALUE...]")
    if not os.path.isfile(path):
        raise argparse.ArgumentTypeError(f"no such library: {path}")
    path = os.path.realpath(path)
    env = {"CUDA_INJECTION64_PATH": path} | {
        variable: value for variable, _, value in settings
    }
    return Contender(name, env, library=path)


def find_cupti(options: argparse.Namespace) -> str:
    """One CUPTI for all. By default PyTorch's own, which its processes load in any case."""
    if options.cupti:
        if not options.cupti.is_file():
            raise Failure(f"no such CUPTI library: {options.cupti}")
        return str(options.cupti.absolute())
    for folder in sys.path:
        for path in sorted(
            Path(folder).glob("nvidia/*/lib/libcupti.so.*"), reverse=True
        ):
            return str(path)
    raise Failure("this Python has no CUPTI wheel: pass --cupti")


def built_in(name: str, options: argparse.Namespace, toolchain: Toolchain) -> Contender:
    if name == "bare":
        return Contender(name)
    if name == "torch.profiler":
        return Contender(
            name, flags=("--torch-profiler",), programs=(Program.MODEL,), single=True
        )
    if name == "nsys":
        nsys = machine.executable(options.nsys, "--nsys")
        return Contender(name, nsys=nsys, library="libToolsInjection", single=True)
    if name in BASELINES.values():
        client = str(toolchain.binary(EMPTY_CLIENT))
        env = {
            "CUDA_INJECTION64_PATH": client,
            "EMPTY_CLIENT_CUPTI": find_cupti(options),
            "EMPTY_CLIENT_MODE": name.partition("-")[2] or "trace",
        }
        return Contender(name, env, library=client)
    agent = machine.agent_path(machine.executable(options.warplight, "--warplight"))
    env = machine.injection(agent) | {
        "LD_PRELOAD": agent,
        "WARPLIGHT_CUPTI": find_cupti(options),
    }
    if name != "standby":
        env["WARPLIGHT_MODE"] = name
    if name == "pc":
        env |= {"WARPLIGHT_MODE": "sample", "WARPLIGHT_PC_SAMPLING": "1"}
        # Windows are too far apart for turns: see pc_windows.py.
        env["WARPLIGHT_PC_WINDOW_SECONDS"] = "0"
        # Only one process can have the GPU's counters.
        only = (Program.MODEL,)
        return Contender(name, env, library="libcupti", programs=only, single=True)
    return Contender(name, env, library="libcupti", adapts=name == "sample")
