"""The list of GPU tests. A test's group is the module that defines it."""

from collections.abc import Callable
from dataclasses import dataclass

from toolchain import Source
from trial import Trial

Body = Callable[[Trial], None]


@dataclass(frozen=True)
class Test:
    body: Body
    sources: tuple[Source, ...]
    alone: bool
    each_cupti: bool
    limit_seconds: float

    @property
    def group(self) -> str:
        return self.body.__module__

    @property
    def name(self) -> str:
        return self.body.__name__


TESTS: list[Test] = []


def gpu_test(
    *sources: Source,
    alone: bool = False,
    each_cupti: bool = False,
    limit_seconds: float = 90,
) -> Callable[[Body], Body]:
    """Registers a test.

    One that looks at times runs `alone`: processes take turns on a GPU, and a kernel's duration
    includes the others' turns. `each_cupti` repeats it for every --cupti.
    """

    def register(body: Body) -> Body:
        TESTS.append(Test(body, sources, alone, each_cupti, limit_seconds))
        return body

    return register
