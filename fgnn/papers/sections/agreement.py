"""Our accuracy against the published one, cell by cell."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from fgnn.analysis.summary import summarise
from fgnn.papers import reported
from fgnn.report import charts
from fgnn.report.document import Canvas, Figure
from fgnn.report.metrics import Metric
from fgnn.report.study import Study

PLACE = 60
ONLY_FIGURES = True


def blocks(study: Study) -> Iterator[Figure]:
    if not study.paper_table or study.score not in study.metrics:
        return
    cells = summarise(study.measure(Metric(study.score)), ["row", "column"])
    cells["theirs"] = [reported.beside(run, study.paper_table) for run in cells.run]
    cells = cells.dropna(subset=["mean", "theirs"])
    if len(cells) and len(study.models) <= charts.MAX_SERIES:
        caption = (
            "Our test accuracy against the paper's, with one standard deviation each way. "
            f"The band is {reported.TOLERANCE} points either side of equality."
        )
        yield Figure("paper", caption, partial(_draw, cells=charts.by_model(cells, study.frame)))


def _draw(figure: Canvas, cells: pd.DataFrame) -> None:
    panels = dict(list(cells.groupby("dataset", sort=False)))
    for axes, panel in zip(charts.grid(figure, list(panels)), panels.values(), strict=True):
        for (_, model, colour, dash), own in panel.groupby(["column", "model", "colour", "dash"]):
            axes.errorbar(
                [x.mean for x in own.theirs],
                own["mean"],
                yerr=own["std"].fillna(0),
                xerr=[x.deviation or 0 for x in own.theirs],
                fmt=charts.MARKERS[colour % len(charts.MARKERS)],
                color=charts.colour_of(colour),
                markerfacecolor="white" if dash else None,
                elinewidth=0.6,
                label=charts.visible(model),
            )
        limits = [*axes.get_xlim(), *axes.get_ylim()]
        ends = min(limits), max(limits)
        low, high = ([x + side * reported.TOLERANCE for x in ends] for side in (-1, 1))
        axes.fill_between(ends, low, high, color="0.92", zorder=0)
        axes.plot(ends, ends, color="0.5", linewidth=0.8, zorder=1)
        axes.set(xlim=ends, ylim=ends, xlabel="The paper's, in %", ylabel="Ours, in %")
    charts.legend(figure)
