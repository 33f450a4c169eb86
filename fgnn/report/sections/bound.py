"""What `protocol=bound` measured: the output's discrepancy, beside its bound."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from fgnn.report import charts
from fgnn.report.charts import Panels, Series
from fgnn.report.document import Block, Figure, Note, Table
from fgnn.report.runs import Run
from fgnn.report.study import Study, row_labels

if TYPE_CHECKING:
    import matplotlib.figure

PLACE = 70

KINDS = {"steepest": "Features, steepest", "noise": "Features, random", "edges": "Edges, random"}
_BOUND = "The bound"
_NOTES = [
    "Means over n seeds, at the order of training and the smallest size of each perturbation. "
    "The last three columns are ‖X(T) − X̃(T)‖/ε, which the theorems bound by E = E_β(L·T^β).",
    "L is the steepest slope of the field that a search found along the clean solve. The true "
    "Lipschitz constant is at least that, so the bound is an estimate and no certificate.",
]

Point = dict[str, float]
Select = Callable[[Run, str], list[Point]]
Lines = dict[str, list[Run]]  # by the column's heading


def blocks(study: Study) -> Iterator[Block]:
    if study.protocol != "bound":
        return
    groups: dict[tuple[str, ...], Lines] = defaultdict(dict)
    for row in study.rows:
        for (_, heading), cell in zip(study.columns, study.line(row), strict=True):
            if runs := [run for run in cell if run.status == "ok"]:
                groups[*row_labels(row), runs[0].defender][heading] = runs
    if not groups:
        return
    header = [*study.row_header, "model", "n", "β", "L", "log₁₀ E", *KINDS.values()]
    rows = [
        [*group[:3], heading, str(len(runs)), *_summary(runs)]
        for group, lines in groups.items()
        for heading, runs in lines.items()
    ]
    yield Table(f"{study.title}: discrepancy and bound", header, 4, rows, _NOTES)
    yield from _verdicts([run for run in study.runs if run.status == "ok"])
    for group, lines in groups.items():
        yield from _figures(charts.panel_title(group), lines)


def _points(run: Run, kind: str) -> list[Point]:
    prefix, curves = f"bound/{kind}/", run.record.get("curves", {})
    columns = {key.removeprefix(prefix): x for key, x in curves.items() if key.startswith(prefix)}
    points = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return [x | {"amplification": x["discrepancy"] / x["epsilon"]} for x in points if x["epsilon"]]


def _as_trained(run: Run, kind: str) -> list[Point]:
    """From the smallest size to the largest."""
    return [x for x in _points(run, kind) if x["beta"] == run.value("beta")]


def _smallest(run: Run, kind: str) -> list[Point]:
    """One point for each order."""
    points = _points(run, kind)
    return [x for x in points if x["size"] == points[0]["size"]]


def _summary(runs: list[Run]) -> list[str]:
    firsts = [[x for run in runs for x in _as_trained(run, kind)[:1]] for kind in KINDS]
    shared = max(firsts, key=len)
    columns = [[x[key] for x in shared] for key in ("beta", "lipschitz", "log10_envelope")]
    columns += [[x["amplification"] for x in each] for each in firsts]
    return [f"{statistics.fmean(values):.3g}" if values else "" for values in columns]


def _verdicts(runs: list[Run]) -> Iterator[Note]:
    points = [x for run in runs for kind in KINDS for x in _points(run, kind) if x["discrepancy"]]
    if not points:
        return
    slack = [x["log10_bound"] - math.log10(x["discrepancy"]) for x in points]
    if broken := sum(x < -1e-3 for x in slack):  # at T = 0 the two are equal, up to rounding
        text = f"The discrepancy exceeds the bound in {broken} of {len(points)} measurements."
        yield Note(f"{text} There L is too low an estimate, or the solve is unstable.", True)
    else:
        least = f"{max(0, min(slack)):.1f} orders of magnitude or more"
        yield Note(f"The bound holds in all {len(points)} measurements, by {least}.")
    if beyond := sum(x["lipschitz"] >= 1 for x in points):
        yield Note(f"Theorem 3 needs L < 1, which fails in {beyond} of {len(points)} measurements.")


def _figures(name: str, lines: Lines) -> Iterator[Figure]:
    def panels(select: Select, x: str, y: str) -> Panels:
        return {
            title: series
            for kind, title in KINDS.items()
            if (series := _series(lines, select, kind, x, y))
        }

    if charts.is_legible(by_size := panels(_as_trained, "size", "relative_discrepancy")):
        caption = f"{name}: the discrepancy as the perturbation grows: {charts.SPREAD}."
        yield Figure(f"{name}-by-size", caption, partial(_draw_by_size, panels=by_size))
    if charts.is_legible(by_order := panels(_smallest, "beta", "amplification")):
        caption = (
            f"{name}: each trained field, solved at every order under the smallest perturbations. "
            f"The bound is drawn as its logarithm: {charts.SPREAD}."
        )
        bounds = _series(lines, _smallest, "noise", "beta", "log10_envelope")
        by_order |= {_BOUND: bounds} if bounds else {}
        yield Figure(f"{name}-by-order", caption, partial(_draw_by_order, panels=by_order))


def _series(lines: Lines, select: Select, kind: str, x: str, y: str) -> list[Series]:
    """Only the x at which every seed has a finite y: a learned order differs between seeds."""
    found = []
    for colour, (heading, runs) in enumerate(lines.items()):
        values = defaultdict(list)
        for point in (point for run in runs for point in select(run, kind)):
            if math.isfinite(point[y]):
                values[point[x]].append(point[y])
        if whole := {at: each for at, each in values.items() if len(each) == len(runs)}:
            found.append(Series(heading, whole, colour))
    return found


def _draw_by_size(figure: "matplotlib.figure.Figure", panels: Panels) -> None:
    from matplotlib.ticker import LogLocator

    charts.draw_lines(figure, panels, "Share of ‖X₀‖, or of the edges", "Discrepancy / ‖X(T)‖")
    for axes in figure.axes:
        axes.set_yscale("log")
        axes.minorticks_off()
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.yaxis.set_major_formatter("{x:g}")


def _draw_by_order(figure: "matplotlib.figure.Figure", panels: Panels) -> None:
    charts.draw_lines(figure, panels, "Order β of the solve", "Discrepancy / ε")
    for axes in figure.axes:
        if axes.get_title() == _BOUND:
            axes.set(yscale="symlog", ylabel="log₁₀ E_β(L·T^β)")
            axes.autoscale(axis="y")
            axes.yaxis.set_major_formatter("{x:g}")
        axes.set_ylim(bottom=0)
