"""Prints the GPU time of each kernel in Warplight streams, knowing only warplight.proto.

pip install grpcio-tools
python examples/kernel_times.py recording/*.warplight
"""

import importlib
import json
import struct
import subprocess
import sys
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

SCHEMA = Path(__file__).resolve().parent.parent / "proto" / "warplight.proto"
STREAM_HEADER = b"WARPLGHT" + struct.pack("<I", 1)
FRAME_HEADER = struct.Struct("<4sIII")
MARKER = b"\xf7WLF"


def compile_schema() -> ModuleType:
    with tempfile.TemporaryDirectory() as folder:
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{SCHEMA.parent}"]
        subprocess.run([*protoc, f"--python_out={folder}", SCHEMA.name], check=True)
        sys.path.insert(0, folder)
        return importlib.import_module("warplight_pb2")


def payloads(path: Path) -> Iterator[bytes]:
    """Stops at the first damage. `warplight report` searches on for the next marker."""
    with path.open("rb") as stream:
        if stream.read(len(STREAM_HEADER)) != STREAM_HEADER:
            sys.exit(f"{path} is not a Warplight stream of version 1")
        while header := stream.read(FRAME_HEADER.size):
            marker, length, checksum, header_checksum = FRAME_HEADER.unpack(
                header.ljust(16)
            )
            sound = marker == MARKER and zlib.crc32(header[:12]) == header_checksum
            if not sound or zlib.crc32(payload := stream.read(length)) != checksum:
                print(
                    f"{path} is damaged or cut off; the rest is left out",
                    file=sys.stderr,
                )
                return
            yield payload


def main() -> None:
    schema = compile_schema()
    counts: Counter[str] = Counter()
    times: Counter[str] = Counter()
    for path in map(Path, sys.argv[1:]):
        segment = None
        texts: dict[int, str] = {}
        kernels: dict[int, str] = {}
        for frame in map(schema.Frame.FromString, payloads(path)):
            if frame.segment != segment:
                segment, texts, kernels = frame.segment, {}, {}
            texts.update((entry.id, entry.text) for entry in frame.tables.texts)
            for shape in frame.tables.shapes:
                if shape.kind == schema.OPERATION_KIND_KERNEL:
                    kernels[shape.id] = texts.get(shape.name, "")
            columns = frame.operations
            weights = columns.weight or [1] * len(columns.shape)
            for shape, duration, weight in zip(
                columns.shape, columns.duration_ns, weights, strict=True
            ):
                if shape in kernels:
                    counts[kernels[shape]] += weight
                    times[kernels[shape]] += weight * duration
    for kernel, total_ns in times.most_common():
        print(
            json.dumps(
                {"kernel": kernel, "count": counts[kernel], "total_ns": total_ns}
            )
        )


if __name__ == "__main__":
    main()
