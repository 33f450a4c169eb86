"""Whether a smoothed model votes, or gives the mean of a few draws, which is quicker and smooth."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

ATTACK_DRAWS, VALIDATION_DRAWS = 8, 2

averaged_draws: ContextVar[int | None] = ContextVar("draws", default=None)


@contextmanager
def averaging(draws: int | None) -> Iterator[None]:
    """Within the block, smoothed models give the mean of so many `draws`. With None they vote."""
    token = averaged_draws.set(draws)
    try:
        yield
    finally:
        averaged_draws.reset(token)
