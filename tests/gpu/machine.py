"""What the tests and the benchmark need from the machine: a GPU, Warplight and nsys."""

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

from toolchain import Failure


def describe_gpu() -> str:
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        done = subprocess.run(
            query, capture_output=True, text=True, timeout=60, check=True
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise Failure(
            f"an NVIDIA GPU is needed, and nvidia-smi found none: {error}"
        ) from error
    return done.stdout.strip().partition("\n")[0]


def executable(name: str, flag: str) -> str:
    found = shutil.which(name)
    if found is None:
        raise Failure(f"cannot run {name}: pass {flag}")
    return os.path.abspath(found)


def agent_path(warplight: str) -> str:
    done = subprocess.run(
        [warplight, "agent-path"], capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise Failure(f"warplight agent-path failed: {done.stderr.strip()}")
    return done.stdout.strip()


def injection(library: str) -> dict[str, str]:
    return {"CUDA_INJECTION64_PATH": library, "NVTX_INJECTION64_PATH": library}


def nsys_profile(nsys: str, output: Path) -> list[str]:
    """The start of a command that traces what Warplight traces, and nothing more."""
    flags = [
        "--trace=cuda,nvtx",
        "--sample=none",
        "--cpuctxsw=none",
        "--cuda-graph-trace=node",
    ]
    return [executable(nsys, "--nsys"), "profile", *flags, f"--output={output}"]


def kill_group(process: subprocess.Popen[bytes]) -> None:
    """Ends a process that was started in a session of its own, and its children."""
    if process.poll() is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        # A process stuck in the driver cannot be killed, and must not hold up the rest.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(10)


def describe_threads(pid: int) -> str:
    """Where each thread of a hung process and of its descendants is waiting."""
    lines = []
    for task in Path(f"/proc/{pid}/task").glob("*"):
        with contextlib.suppress(OSError):
            state = (task / "stat").read_text().rpartition(")")
            lines.append(
                f"thread {state[0]}) {state[2].split()[0]} {(task / 'wchan').read_text()}"
            )
            lines += [
                describe_threads(int(c))
                for c in (task / "children").read_text().split()
            ]
    return "\n".join(lines)
