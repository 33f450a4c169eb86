"""Shorten the start and the end of a process that runs jobs."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing_torch() -> Iterator[None]:
    """Keep the garbage collector away from what the block imports, now and later.

    PyTorch's modules never become garbage, and walking through them takes a quarter of a short
    run. The block must not import Triton, which reports a leak at exit unless it is collected.
    A program that has imported torch or paused the collector itself is left alone.
    """
    if "torch" in sys.modules or not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
