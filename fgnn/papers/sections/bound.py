"""What `protocol=bound` measured: the output's discrepancy, beside its bound."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from fgnn.papers.discrepancies import KINDS, compare_with_bound, summarise_bound
from fgnn.report import charts
from fgnn.report.document import Block, Canvas, Figure, Note, Table
from fgnn.report.study import Study

PLACE = 70

_BOUND = "The bound"
_NOTES = [
    "Means over n seeds, at the order of training and the smallest size of each perturbation. "
    "The last three columns are ‖X(T) − X̃(T)‖/ε, which the theorems bound by E = E_β(L·T^β).",
    "L is the steepest slope of the field that a search found along the clean solve. The true "
    "Lipschitz constant is at least that, so the bound is an estimate and no certificate.",
]


def blocks(study: Study) -> Iterator[Block]:
    if study.protocol != "bound":
        return
    points = compare_with_bound(study.frame)
    if points.empty:
        return
    header = [*study.labels.values(), "model", "n", "β", "L", "log₁₀ E", *KINDS.values()]
    rows = []
    for key, cell in points.groupby(["row", "column", *study.labels, "model", "n"]):
        means = ["" if pd.isna(x) else f"{x:.3g}" for x in summarise_bound(cell)]
        rows.append([*map(str, key[2:]), *means])
    yield Table(f"{study.title}: discrepancy and bound", header, 4, rows, _NOTES)
    yield from _verdicts(points.dropna(subset="slack"))
    for (_, defender), own in points.groupby(["row", "defender"], sort=False):
        yield from _figures(f"{charts.panel_titles(own[:1])[0]} {defender}", own)


def _verdicts(points: pd.DataFrame) -> Iterator[Note]:
    if broken := points.exceeds.sum():
        text = f"The discrepancy exceeds the bound in {broken} of {len(points)} measurements."
        yield Note(
            f"{text} There L is too low an estimate, or the solve is unstable.", True, finding=True
        )
    elif len(points):
        least = f"{max(0, points.slack.min()):.1f} orders of magnitude or more"
        yield Note(f"The bound holds in all {len(points)} measurements, by {least}.", finding=True)
    if beyond := (points.lipschitz >= 1).sum():
        yield Note(f"Theorem 3 needs L < 1, which fails in {beyond} of {len(points)} measurements.")


def _figures(name: str, points: pd.DataFrame) -> Iterator[Figure]:
    colours = pd.factorize(points.column, sort=True)[0]
    points = points.assign(line=points.model, colour=colours, dash=0)
    by_size = _lines(points[points.as_trained], "size", "relative_discrepancy")
    if charts.is_legible(by_size):
        caption = f"{name}: the discrepancy as the perturbation grows: {charts.SPREAD}."
        yield Figure(f"{name}-by-size", caption, partial(_draw_by_size, points=by_size))
    sizes = points.groupby(["run", "panel"], sort=False)["size"]
    smallest = points[points["size"] == sizes.transform("first")]
    if charts.is_legible(by_order := _lines(smallest, "beta", "amplification")):
        caption = (
            f"{name}: each trained field, solved at every order under the smallest perturbations. "
            f"The bound is drawn as its logarithm: {charts.SPREAD}."
        )
        bounds = _lines(smallest[smallest.panel == KINDS["noise"]], "beta", "log10_envelope")
        by_order = pd.concat([by_order, bounds.assign(panel=_BOUND)], ignore_index=True)
        yield Figure(f"{name}-by-order", caption, partial(_draw_by_order, points=by_order))


def _lines(points: pd.DataFrame, x: str, y: str) -> pd.DataFrame:
    """Only the x at which every seed has a finite y: a learned order differs between seeds."""
    points = points.assign(x=points[x], value=points[y])[np.isfinite(points[y])]
    return points[points.groupby(["panel", "line", "x"]).value.transform("size") == points.n]


def _draw_by_size(figure: Canvas, points: pd.DataFrame) -> None:
    from matplotlib.ticker import LogLocator

    charts.draw_lines(figure, points, "Share of ‖X₀‖, or of the edges", "Discrepancy / ‖X(T)‖")
    for axes in figure.axes:
        axes.set_yscale("log")
        axes.minorticks_off()
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.yaxis.set_major_formatter("{x:g}")


def _draw_by_order(figure: Canvas, points: pd.DataFrame) -> None:
    charts.draw_lines(figure, points, "Order β of the solve", "Discrepancy / ε")
    for axes in figure.axes:
        if axes.get_title() == _BOUND:
            axes.set(yscale="symlog", ylabel="log₁₀ E_β(L·T^β)")
            axes.autoscale(axis="y")
            axes.yaxis.set_major_formatter("{x:g}")
        axes.set_ylim(bottom=0)
