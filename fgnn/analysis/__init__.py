"""Statistics over runs: DataFrames in, DataFrames out. Imports no torch.

A frame has its measurements in the column `value`, with NaN where a run gave none.
"""

from functools import partial

from fgnn.lazy import submodule

__getattr__ = partial(submodule, __name__)
