"""Shorten the start of a process that runs jobs."""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing_torch() -> Iterator[None]:
    """Pause the garbage collector for the block, and then keep it from all that exists so far.

    PyTorch's modules never become garbage, and walking through them takes a sixth of a short run.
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
        atexit.register(gc.unfreeze)  # or a file that a user's object holds is never flushed
