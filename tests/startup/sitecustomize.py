"""Python runs this in each process that a test starts, unless the test replaces PYTHONPATH.

Collecting garbage among PyTorch's modules, on the way and at the exit, is a fifth of a short run.
"""

import atexit
import gc

gc.set_threshold(1_000_000)
atexit.register(gc.freeze)
