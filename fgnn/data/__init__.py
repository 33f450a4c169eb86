"""Graphs with labels and splits: published, downloaded or generated."""

from functools import partial

from fgnn.lazy import submodule

__getattr__ = partial(submodule, __name__)
