"""Refuse work that cannot fit in memory, before it starts."""

import psutil

from fgnn.errors import SettingError


def require_memory(size: float, what: str, alternative: str) -> None:
    """`size` is an estimate in bytes."""
    available = psutil.virtual_memory().available
    if size > available:
        raise SettingError(
            f"{what} needs about {size / 1e9:,.1f} GB, and {available / 1e9:,.1f} GB are free. "
            f"Use a smaller graph, or {alternative}."
        )
