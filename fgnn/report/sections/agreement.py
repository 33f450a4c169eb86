"""Our accuracy against the paper's, cell by cell."""

import statistics
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from fgnn.report import charts, paper
from fgnn.report.cells import Column, column_order
from fgnn.report.document import Figure
from fgnn.report.runs import measured
from fgnn.report.study import Study

if TYPE_CHECKING:
    import matplotlib.figure

PLACE = 60


@dataclass(frozen=True)
class _Point:
    column: Column
    ours: list[float]
    theirs: paper.Reported


def blocks(study: Study) -> Iterator[Figure]:
    panels = defaultdict(list)
    for row in study.rows:
        for column, cell in zip(study.columns, study.line(row), strict=True):
            theirs, ours = paper.beside(cell, study.paper_table), measured(cell, "test_acc", 100)
            if theirs and ours:
                panels[row[0]].append(_Point(column, ours, theirs))
    if panels and "test_acc" in study.metrics and len(study.columns) <= charts.MAX_SERIES:
        caption = (
            "Our test accuracy against the paper's, with one standard deviation each way. "
            f"The band is {paper.TOLERANCE} points either side of equality."
        )
        yield Figure(
            "paper", caption, partial(_draw, panels=panels, styles=charts.model_styles(study))
        )


def _draw(
    figure: "matplotlib.figure.Figure",
    panels: dict[str, list[_Point]],
    styles: dict[Column, tuple[int, int]],
) -> None:
    for axes, points in zip(charts.grid(figure, list(panels)), panels.values(), strict=True):
        for column in sorted({point.column for point in points}, key=column_order):
            colour, dash = styles[column]
            own = [point for point in points if point.column == column]
            axes.errorbar(
                [x.theirs.mean for x in own],
                [statistics.fmean(x.ours) for x in own],
                yerr=[statistics.stdev(x.ours) if len(x.ours) > 1 else 0 for x in own],
                xerr=[x.theirs.deviation or 0 for x in own],
                fmt=charts.MARKERS[colour % len(charts.MARKERS)],
                color=charts.COLOURS[colour % len(charts.COLOURS)],
                markerfacecolor="white" if dash else None,
                elinewidth=0.6,
                label=charts.visible(column[1]),
            )
        limits = [*axes.get_xlim(), *axes.get_ylim()]
        ends = min(limits), max(limits)
        low, high = ([x + side * paper.TOLERANCE for x in ends] for side in (-1, 1))
        axes.fill_between(ends, low, high, color="0.92", zorder=0)
        axes.plot(ends, ends, color="0.5", linewidth=0.8, zorder=1)
        axes.set(xlim=ends, ylim=ends, xlabel="The paper's, in %", ylabel="Ours, in %")
    charts.legend(figure)
