"""A fractional model against its twin, stopped where both are equally accurate on clean data."""

from dataclasses import dataclass
from itertools import pairwise

from fgnn.report.audit.evidence import Probe, Scores, Subject, scores


@dataclass(frozen=True)
class Point:
    """One (β, T), with its clean validation accuracy and its test accuracy under one attack."""

    beta: float
    T: float
    clean: Scores
    attacked: Scores

    def at(self, seeds: tuple[object, ...]) -> tuple[float, float] | None:
        known = seeds in self.clean and seeds in self.attacked
        return (self.clean[seeds], self.attacked[seeds]) if known else None


@dataclass(frozen=True)
class Grid:
    """All (β, T) of one model under one attack. `own` is the audited one."""

    label: str
    attack: str
    own: Point
    points: list[Point]

    @property
    def twins(self) -> list[Point]:
        return [point for point in self.points if point.beta == 1]

    def gains(self, point: Point) -> tuple[list[float], int]:
        """For each seed, the attacked accuracy minus the twin's at equal clean accuracy.

        Also the number of seeds for which the twin's range does not hold that clean accuracy.
        """
        gains, outside = [], 0
        for seeds in point.clean:
            path = [xy for twin in self.twins if (xy := twin.at(seeds))]
            if (own := point.at(seeds)) and len(path) == len(self.twins) > 1:
                attacked, inside = when_reached(path, own[0])
                gains.append(own[1] - attacked)
                outside += not inside
        return gains, outside


def when_reached(path: list[tuple[float, float]], clean: float) -> tuple[float, bool]:
    """The attacked accuracy where a `path` of (clean, attacked), by rising T, reaches `clean`.

    The first crossing counts. A path that starts above `clean` gives its start, and one that
    stays below gives its most accurate point; both with False. No test figure decides the place.
    """
    if path[0][0] >= clean:
        return path[0][1], path[0][0] == clean
    for (x0, y0), (x1, y1) in pairwise(path):
        if x1 >= clean:
            return y0 + (y1 - y0) * (clean - x0) / (x1 - x0), True
    return max(path, key=lambda xy: xy[0])[1], False


def grids_of(subject: Subject, subjects: list[Subject]) -> list[Grid]:
    """One for each attack that the subject met at several (β, T)."""
    family = [x for x in subjects if x.family == subject.family]
    grids = []
    for protocol in ("poisoning", "evasion"):
        for probe in sorted(getattr(subject, protocol)):
            points = [_point(x, protocol, probe) for x in family if probe in getattr(x, protocol)]
            points = sorted(
                (x for x in points if x.clean and x.attacked), key=lambda x: (x.beta, x.T)
            )
            attack = f"{protocol} by {probe.label} at {probe.budget:g}"
            grid = Grid(subject.label, attack, _point(subject, protocol, probe), points)
            grids += [grid] * (len(grid.twins) > 1)
    return grids


def _point(subject: Subject, protocol: str, probe: Probe) -> Point:
    beta, T = subject.setting("solver.beta"), subject.setting("solver.T")
    return Point(
        beta, T, scores(subject.clean, "val_acc"), scores(getattr(subject, protocol)[probe])
    )
