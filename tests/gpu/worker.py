"""A long-lived process that runs a workload when it is asked to.

Starting CUDA and PyTorch takes seconds, so many workers start at once and then take turns. A
worker connects to the Unix socket named by its last argument and sends its pid. To each line
`WORKLOAD UNTIMED TIMED` it runs that many steps under a range named WORKLOAD, and answers with the
nanoseconds of the timed ones. It exits when the socket closes. A socket is used because profilers
put processes of their own between us and the worker's standard streams.
"""

import contextlib
import os
import shlex
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import machine
from toolchain import Failure


class Worker:
    def __init__(
        self, command: Sequence[str], env: Mapping[str, str], folder: Path
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.pid = 0
        self._channel: socket.socket | None = None
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(folder / "turns"))
        self._listener.listen()
        shown = shlex.join(
            [*(f"{name}={value}" for name, value in env.items()), *command]
        )
        (folder / "output").write_text(f"$ {shown}\n")
        with (folder / "output").open("ab") as output:
            self._process = subprocess.Popen(
                [*command, "turns"],
                cwd=folder,
                env={**os.environ, "PYTHONFAULTHANDLER": "1", **env},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def output(self) -> str:
        return (self.folder / "output").read_text(errors="replace")

    def await_start(self, deadline: float) -> None:
        self._listener.settimeout(0.1)
        while self._channel is None:
            try:
                self._channel = self._listener.accept()[0]
            except TimeoutError:
                if self._process.poll() is not None or time.monotonic() > deadline:
                    raise self._failure("did not start") from None
        self.pid = self.answer(10)

    def request(self, workload: str, untimed: int, timed: int) -> None:
        assert self._channel is not None
        # If the worker has died, `answer` says so.
        with contextlib.suppress(OSError):
            self._channel.sendall(f"{workload} {untimed} {timed}\n".encode())

    def answer(self, limit_seconds: float) -> int:
        assert self._channel is not None
        self._channel.settimeout(max(limit_seconds, 0.1))
        try:
            with self._channel.makefile() as lines:
                return int(lines.readline())
        except TimeoutError:
            raise self._failure(f"gave no answer in {limit_seconds:.0f} s") from None
        except (OSError, ValueError):
            raise self._failure("ended") from None

    def release(self) -> None:
        """Asks the worker to exit."""
        self._listener.close()
        if self._channel is not None:
            self._channel.close()

    def finish(self, limit_seconds: float) -> int | None:
        """Returns the exit status, or None if the worker had to be killed."""
        self.release()
        try:
            return self._process.wait(max(limit_seconds, 0))
        except subprocess.TimeoutExpired:
            return None
        finally:
            machine.kill_group(self._process)

    def _failure(self, what: str) -> Failure:
        with (self.folder / "output").open("a") as output:
            print(machine.describe_threads(self._process.pid), file=output)
        status = self.finish(1)
        return Failure(f"{what} (status {status}): {self.output().strip()[-300:]}")
