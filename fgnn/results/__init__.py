"""Stored results: their files, their identity, and their table. Imports no torch."""

from functools import partial

from fgnn.lazy import submodule

__getattr__ = partial(submodule, __name__)
