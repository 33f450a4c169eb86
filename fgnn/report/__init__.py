"""Tables, plots and their formats. The statistics are in `fgnn.analysis`. Imports no torch."""

from functools import partial

from fgnn.lazy import submodule

__getattr__ = partial(submodule, __name__)
