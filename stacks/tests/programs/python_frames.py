"""Compares captured stacks with what the interpreter itself says."""

import asyncio
import ctypes
import itertools
import os
import sys
import textwrap
import threading
import time
import traceback
import unittest
from collections.abc import Callable, Generator
from types import FrameType
from typing import Any

# Calls through CDLL release the GIL.
probe = ctypes.CDLL(os.environ["PROBE"])
probe.probe_resolve.restype = probe.probe_remarks.restype = ctypes.c_char_p
probe.probe_python_thread.restype = ctypes.c_size_t
probe.probe_is_in_backward.argtypes = [ctypes.c_size_t]
capture = probe.probe_capture
relay = ctypes.CDLL(os.environ["RELAY"])
Callback = ctypes.CFUNCTYPE(ctypes.c_uint)

Frames = list[list[str]]


def resolve(stack: int) -> Frames:
    lines = probe.probe_resolve(stack).decode().splitlines()
    return [line.split("\t") for line in lines]


def described(frame: FrameType, line: int | None) -> list[str]:
    code = frame.f_code
    name = getattr(code, "co_qualname", code.co_name)
    file = code.co_filename.replace("\udcff", "\ufffd")[-1024:]
    return ["python", name, file, str(line or 0)]


def both() -> tuple[Frames, Frames]:
    """Our Python frames, and those of `traceback`."""
    stack, walked = capture(), list(traceback.walk_stack(sys._getframe()))
    ours = [frame for frame in resolve(stack) if frame[0] == "python"]
    theirs = [described(*entry) for entry in reversed(walked)]
    del walked  # It holds this frame, and that cycle would keep code objects alive.
    return ours, theirs


def define(source: str, name: str, file: str) -> Callable[..., Any]:
    names: dict[str, Any] = {"both": both}
    exec(compile(source, file, "exec"), names)  # noqa: S102
    function: Callable[..., Any] = names.pop(name)
    return function


def through_c(function: Callable[[], int]) -> int:
    return int(relay.relay(Callback(function)))


class Supported(unittest.TestCase):
    maxDiff = None

    def setUp(self) -> None:
        # An interpreter that was loaded late is found when it first shows in a stack.
        capture()

    def check(self) -> int:
        self.assertEqual(*both())
        return 0

    def test_every_line_of_a_traced_library(self) -> None:
        pairs = []

        def trace(*_: object) -> Any:
            pairs.append(both())
            return trace

        sys.settrace(trace)
        textwrap.fill("some words to wrap " * 3, 20)
        asyncio.run(asyncio.sleep(0))
        sys.settrace(None)
        self.assertGreater(len(pairs), 500)
        for pair in pairs:
            self.assertEqual(*pair)

    def test_generators(self) -> None:
        def inner() -> Generator[int, None, None]:
            try:
                yield self.check()
            except KeyError:
                yield self.check()
            finally:
                self.check()

        def outer() -> Generator[int, None, None]:
            yield from inner()

        generator = outer()
        next(generator)
        generator.throw(KeyError())
        generator.close()
        self.assertEqual(sum(self.check() for _ in outer()), 0)

    def test_calls_that_the_interpreter_has_specialised(self) -> None:
        check = self.check

        class Layer:
            def __init__(self) -> None:
                check()

            def __getitem__(self, _: int) -> int:
                return check()

            @property
            def weight(self) -> int:
                return check()

        for _ in range(100):
            self.assertEqual(Layer()[0] + Layer().weight, 0)

    def test_names_of_every_width(self) -> None:
        class Path(str):
            pass

        for name in ["plain", "größe", "注意", "𠮷"]:
            for file in [f"/{name}.py", Path(name), "\udcff.py", name * 2000]:
                function = define(f"def {name}(): return both()", name, file)
                self.assertEqual(*function())

    def test_lines_far_apart_and_going_back(self) -> None:
        gap = "\n" * 70_000
        source = f"def far():{gap} return (lambda _: both())({gap}0)"
        self.assertEqual(*define(source, "far", "far.py")())

    def test_code_at_a_reused_address(self) -> None:
        template = define("def f(): return both()", "f", "f.py")
        moved = define("def f():\n\n return both()", "f", "f.py").__code__.co_linetable
        name = "co_qualname" if sys.version_info >= (3, 11) else "co_name"
        original, addresses = template.__code__, []
        for index in range(200):
            changes: list[dict[str, Any]] = [
                {"co_filename": f"{index}.py"},
                {name: f"f{index}"},
                {"co_firstlineno": index + 1},
                {"co_linetable": moved if index % 2 else original.co_linetable},
            ]
            template.__code__ = original.replace(**changes[index // 50])
            addresses.append(id(template.__code__))
            self.assertEqual(*template())
            template.__code__ = original
        self.assertLess(len(set(addresses)), 100)

    def test_native_and_python_frames_come_in_call_order(self) -> None:
        def first() -> int:
            return second()

        def second() -> int:
            return through_c(lambda: next(third()))

        def third() -> Generator[int, None, None]:
            yield relay.relay(capture)

        frames = resolve(through_c(first))
        names = [os.path.basename(frame[1]).split(".<locals>.")[-1] for frame in frames]
        self.assertEqual([it for it in names if "python" in it.split("_")[0]], [])
        names = [it for it in names if "ffi" not in it and "ctypes" not in it]
        native = ["librelay.so"] * 2
        expected = ["through_c", *native, "first", "second", "through_c", *native]
        expected += ["<lambda>", "third", *native]
        self.assertEqual(names[-len(expected) :], expected)

    def test_threads(self) -> None:
        pairs: list[tuple[Frames, Frames]] = []

        def work() -> None:
            pairs.extend([both() for _ in range(200)])

        threads = [threading.Thread(target=work) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        self.assertEqual(len(pairs), 800)
        for pair in pairs:
            self.assertEqual(*pair)

    def test_deep_recursion_is_cut(self) -> None:
        def recurse(depth: int) -> tuple[Frames, Frames]:
            return recurse(depth - 1) if depth else both()

        ours, theirs = recurse(600)
        self.assertEqual(ours[0][1], "[stack cut]")
        self.assertEqual(ours[-200:], theirs[-200:])

    def ask_about_thread_in(self, function: str, file: str) -> int:
        source = f"def {function}(arrive, wait): arrive(); wait()"
        waiter, threads = define(source, function, file), []
        arrived, gate = threading.Event(), threading.Lock()

        def arrive() -> None:
            threads.append(probe.probe_python_thread())
            arrived.set()

        with gate:
            thread = threading.Thread(target=waiter, args=[arrive, gate.acquire])
            thread.start()
            arrived.wait()
            while sys._current_frames()[thread.ident or 0].f_code != waiter.__code__:
                time.sleep(0.001)
            answer = int(probe.probe_is_in_backward(threads[0]))
        thread.join()
        self.assertEqual(probe.probe_is_in_backward(threads[0]), 0)
        return answer

    def test_backward(self) -> None:
        for function, file, expected in [
            ("_engine_run_backward", "/site/torch/autograd/graph.py", 1),
            ("backward", "/站点/torch/autograd/__init__.py", 1),
            ("grad", "/site/torch/autograd/__init__.py", 1),
            ("backward", "/site/torch/_tensor.py", 0),
            ("backward", "/site/mytorch/autograd/__init__.py", 0),
            ("save_on_cpu", "/site/torch/autograd/graph.py", 0),
        ]:
            self.assertEqual(self.ask_about_thread_in(function, file), expected, file)

    def test_backward_of_what_is_no_thread(self) -> None:
        objects = itertools.chain(sys.modules.values(), vars(os).values())
        for address in [1, 2**63, 2**64 - 1, *map(id, objects)]:
            self.assertEqual(probe.probe_is_in_backward(address), 0)


class Ending(unittest.TestCase):
    def test_daemon_threads_capture_while_the_interpreter_ends(self) -> None:
        """The exit status tells."""
        for _ in range(4):
            loop = relay.relay_for_ever
            threading.Thread(target=loop, args=[capture], daemon=True).start()
        self.assertEqual(*both())


class Unsupported(unittest.TestCase):
    def test_native_frames_and_one_note(self) -> None:
        frames = resolve(capture())
        self.assertEqual({frame[0] for frame in frames}, {"native"})
        self.assertIn(os.path.realpath(sys.executable), [frame[1] for frame in frames])
        self.assertIn(sys.version.split()[0], probe.probe_remarks().decode())
        self.assertEqual(probe.probe_remarks(), b"")
        self.assertEqual(probe.probe_python_thread(), 0)
        self.assertEqual(probe.probe_is_in_backward(1), -1)


if __name__ == "__main__":
    unittest.main()
