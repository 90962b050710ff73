"""Launches a kernel through Python, C, Python and C. The test knows the line numbers."""

import ctypes
import sys

library = ctypes.CDLL(sys.argv[1])


def forward() -> None:
    library.encoder()


def step() -> None:
    library.call_back(ctypes.CFUNCTYPE(None)(forward))


step()
library.sim_synchronize()
