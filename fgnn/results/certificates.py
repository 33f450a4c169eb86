"""A run's certified accuracy. It stores a curve over the deletions for each number of additions."""

from itertools import count, takewhile

import numpy as np

from fgnn.results.runs import Run

PREFIX = "certified_with_additions_"


def as_curves(accuracy: np.ndarray) -> dict[str, list[float]]:
    """The curves that store `accuracy` [additions, deletions], without the zeros at their ends."""
    rows = ([round(float(x), 5) for x in np.trim_zeros(row, "b")] or [0.0] for row in accuracy)
    return {f"{PREFIX}{additions}": row for additions, row in enumerate(rows)}


def certified_accuracy(curves: dict[str, list[float]]) -> np.ndarray:
    """[additions, deletions]: the share of the test nodes that are right and certified.

    It is 0 beyond the array, which is empty if a run's `curves` hold no certificate.
    """
    rows = list(takewhile(bool, (curves.get(f"{PREFIX}{added}", []) for added in count())))
    accuracy = np.zeros((len(rows), max(map(len, rows), default=0)))
    for additions, row in enumerate(rows):
        accuracy[additions, : len(row)] = row
    return accuracy


def certified_at(run: Run, additions: int, deletions: int) -> float:
    """One entry of `certified_accuracy`."""
    row = run.curve(f"{PREFIX}{additions}")
    return row[deletions] if deletions < len(row) else 0.0
