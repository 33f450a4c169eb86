"""Messages and progress, on standard error: a bar on a terminal, and plain lines elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

SECONDS_BETWEEN_LINES = 10

draw_bars = True  # off in workers that share a terminal

Advance = Callable[[int, str], None]  # the amount done so far, and a note


def say(message: str) -> None:
    print(f"{message}\n", end="", file=sys.stderr, flush=True)  # one write, as workers share it


@contextmanager
def progress(title: str, total: int | None) -> Iterator[Advance]:
    """Show how far a task has come. Nothing stays on a terminal once it ends."""
    if not (draw_bars and sys.stderr.isatty()):
        yield _plain_lines(title, total)
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TimeRemainingColumn(),
        TextColumn("{task.fields[note]}", markup=False),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=total, note="")
        yield lambda done, note: bar.update(task, completed=done, note=note)


def time_left(seconds: float, done: int, total: int) -> timedelta:
    """At the pace so far."""
    return timedelta(seconds=round(seconds * max(total - done, 0) / done))


def _plain_lines(title: str, total: int | None) -> Advance:
    """The pace is taken from the first step on, since that one may also compile the kernels."""
    last, start, before = time.monotonic(), 0.0, None

    def advance(done: int, note: str) -> None:
        nonlocal last, start, before
        now = time.monotonic()
        if before is None:
            start, before = now, done
        if now - last < SECONDS_BETWEEN_LINES:
            return
        last = now
        if total and done > before:
            note = f"{note}, up to {time_left(now - start, done - before, total - before)} left"
        say(f"{title}: {note}")

    return advance
