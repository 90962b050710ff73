"""Compiles test programs into a cache folder, which may be filled on one machine and used on another."""

import argparse
import hashlib
import os
import shutil
import subprocess
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent / "programs"
REPOSITORY = PROGRAMS.parents[2]


class Failure(Exception):
    """A step failed, and what depends on it cannot go on."""


@dataclass(frozen=True)
class Source:
    path: Path
    flags: tuple[str, ...] = ()
    links_cupti: bool = False


class Toolchain:
    def __init__(self, options: argparse.Namespace) -> None:
        self.nvcc: str = options.nvcc
        self.arch: str = options.arch
        self.cache: Path = options.cache.resolve()
        self.errors: dict[Source, str] = {}

    @staticmethod
    def add_options(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--nvcc", default="nvcc", help="default: the one on PATH")
        parser.add_argument("--arch", default="sm_90", help="default: %(default)s")
        parser.add_argument(
            "--cache",
            type=Path,
            default=REPOSITORY / "gpu-kit" / "programs",
            help="folder of compiled programs (default: gpu-kit/programs)",
        )
        parser.add_argument(
            "--build-only", action="store_true", help="fill the cache and stop"
        )

    def build(self, sources: Iterable[Source]) -> None:
        """Compiles what the cache lacks. A failure is kept for whoever asks for that program."""
        missing = {source for source in sources if not self._target(source).exists()}
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(self._compile, missing))

    def binary(self, source: Source) -> Path:
        target = self._target(source)
        if not target.exists():
            raise Failure(self.errors.get(source, f"{source.path.name} was not built"))
        return target

    def _target(self, source: Source) -> Path:
        digest = hashlib.sha256(repr((self.arch, source.flags)).encode())
        for path in (source.path, *sorted(PROGRAMS.glob("*.cuh"))):
            digest.update(path.read_bytes())
        suffix = ".so" if source.path.suffix == ".c" else ""
        return self.cache / digest.hexdigest()[:12] / (source.path.stem + suffix)

    def _compile(self, source: Source) -> None:
        nvcc = shutil.which(self.nvcc)
        if nvcc is None:
            self.errors[source] = (
                f"cannot build {source.path.name}: no {self.nvcc}; pass --nvcc"
            )
            return
        toolkit = Path(nvcc).resolve().parents[1]
        if source.path.suffix == ".c":
            command = ["cc", "-Wall", "-Wextra", "-shared", "-fPIC", "-pthread"]
            command += [
                f"-isystem{toolkit}/include",
                f"-isystem{toolkit}/extras/CUPTI/include",
            ]
        else:
            # The pip wheels keep the static runtime in lib/, where nvcc does not look.
            command = [nvcc, "-std=c++17", f"-arch={self.arch}", f"-L{toolkit}/lib"]
            command += [f"-I{PROGRAMS}"]
        target = self._target(source)
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f"partial-{os.getpid()}")
        command += ["-O2", *source.flags, str(source.path), "-o", str(partial), "-ldl"]
        if source.links_cupti:
            folders = ("lib", "lib64", "extras/CUPTI/lib64")
            command += [f"-L{toolkit}/{folder}" for folder in folders]
            command += ["-Wl,--no-as-needed", "-l:libcupti.so.13"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode == 0:
            partial.rename(target)
        else:
            self.errors[source] = (
                f"cannot build {source.path.name}:\n{done.stdout}{done.stderr}"
            )
