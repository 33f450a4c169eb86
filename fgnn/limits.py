"""Refuse work that cannot fit in memory before it starts, or explain why it has not fitted."""

from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

from fgnn.errors import DeviceMemoryError, SettingError


def require_memory(size: float, what: str, alternative: str) -> None:
    """`size` is an estimate in bytes."""
    available = psutil.virtual_memory().available
    if size > available:
        raise SettingError(
            f"{what} needs about {size / 1e9:,.1f} GB, and {available / 1e9:,.1f} GB are free. "
            f"Use a smaller graph, or {alternative}."
        )


@contextmanager
def explaining_device_memory(what: str, remedy: str) -> Iterator[None]:
    """If the GPU runs out of memory in the block, say so of `what`, with the `remedy`."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise DeviceMemoryError(
            f"{what} ran out of GPU memory. {remedy}, or use device=cpu."
        ) from error


def raise_if_device_fault(error: BaseException) -> None:
    """For code that goes on after a model's error: one of the GPU says nothing about the model."""
    if isinstance(error, torch.OutOfMemoryError | DeviceMemoryError) or "CUDA error" in str(error):
        raise error
