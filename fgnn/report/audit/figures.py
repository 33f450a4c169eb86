"""The audit's plots."""

import statistics
from collections import defaultdict
from typing import TYPE_CHECKING

from fgnn.report import charts
from fgnn.report.audit.evidence import BUDGETS, Subject, scores
from fgnn.report.audit.frontier import Grid, Point

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def by_attack(subjects: list[Subject], threat: str) -> charts.Panels:
    """A panel for each model with a line for each attack, and one for all worst cases."""
    labels = sorted({x.label for each in subjects for x in each.evasion if x.threat == threat})
    panels: charts.Panels = {}
    worst = []
    for number, subject in enumerate(subjects):
        start = {0.0: list(scores(subject.clean).values())}
        lines: dict[str, dict[float, list[float]]] = defaultdict(start.copy)
        for probe, cell in subject.evasion.items():
            if probe.threat == threat and (found := scores(cell)):
                lines[probe.label][probe.budget] = list(found.values())
        panels[subject.label] = [
            charts.Series(x, lines[x], labels.index(x), 1) for x in sorted(lines)
        ]
        points = {x: list(subject.worst(threat, x).values()) for x in subject.budgets(threat)}
        worst.append(charts.Series(subject.label, start | points, len(labels) + number))
    return {title: lines for title, lines in (panels | {"Worst case": worst}).items() if lines}


def draw_budgets(figure: "Figure", panels: charts.Panels, threat: str) -> None:
    """All panels have one scale, so that a flat line looks flat."""
    charts.draw_lines(figure, panels, BUDGETS[threat], "Test accuracy in %")
    lows, highs = zip(*(axes.get_ylim() for axes in figure.axes), strict=True)
    for axes in figure.axes:
        axes.set_ylim(min(lows), max(highs))


def draw_grids(figure: "Figure", grids: list[Grid]) -> None:
    titles = [f"{grid.label}, {grid.attack}".replace(" by ", "\nby ") for grid in grids]
    orders = sorted({point.beta for grid in grids for point in grid.points}, reverse=True)
    for axes, grid in zip(charts.grid(figure, titles, 4.2), grids, strict=True):
        for number, beta in enumerate(orders):
            if points := [point for point in grid.points if point.beta == beta]:
                _draw_order(axes, points, charts.COLOURS[number % len(charts.COLOURS)])
        if grid.own.clean and grid.own.attacked:
            ring = {"s": 130, "facecolors": "none", "edgecolors": "black", "label": "audited"}
            axes.scatter(*_means(grid.own), **ring)  # type: ignore[arg-type]
        axes.set(xlabel="Clean validation accuracy in %", ylabel="Attacked test accuracy in %")
        axes.margins(0.1)
    charts.legend(figure)


def _draw_order(axes: "Axes", points: list[Point], colour: str) -> None:
    beta, (xs, ys) = points[0].beta, zip(*map(_means, points), strict=True)
    axes.plot(xs, ys, "o-" if beta == 1 else "s:", color=colour, label=f"β = {beta:g}")
    for point in points:
        axes.annotate(
            f"{point.T:g}", _means(point), (5, 3), textcoords="offset points", color=colour
        )


def _means(point: Point) -> tuple[float, float]:
    return statistics.fmean(point.clean.values()), statistics.fmean(point.attacked.values())
