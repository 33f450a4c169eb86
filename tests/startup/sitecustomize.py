"""Python runs this in each process that a test starts, unless the test replaces PYTHONPATH.

Collecting garbage among PyTorch's modules, on the way and at the exit, is a fifth of a short run.
"""

import atexit
import gc

gc.disable()
atexit.register(gc.freeze)
