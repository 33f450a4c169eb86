"""The audit's plots."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle
from typing import Any

import pandas as pd

from fgnn.analysis.audit import Audit
from fgnn.report import charts
from fgnn.report.audit.terms import score_name
from fgnn.report.document import Canvas, Figure

_AXES = {"ε": "Radius ε, in the features' units", "nodes": "Number of injected nodes"}
_BLACK, _GREY = map(charts.COLOURS.index, ("#000000", "#777777"))


def colours(audits: list[Audit]) -> dict[str, int]:
    """Each model's place in `charts.COLOURS`, by its label. GCN is black, and the floor grey."""
    fixed = {"GCN": _BLACK, "MLP": _GREY, "the floor": _GREY}
    others = dict.fromkeys(x for audit in audits for x in audit.models if x not in fixed)
    free = cycle(x for x in range(len(charts.COLOURS)) if x not in fixed.values())
    return fixed | dict(zip(others, free, strict=False))


def worst_cases(audit: Audit, colours: dict[str, int], floor: float) -> Iterator[Figure]:
    """For each threat, a line for each model. One without an adaptive attack is dashed.

    The `floor`, in %, is drawn for the threats that leave the features alone.
    """
    for threat in audit.threats:
        points = _points(audit.worst, threat, audit, colours)
        weak = points.model.isin([x for x, of in audit.without_adaptive if of == threat])
        lines = points.model.mask(weak, points.model + ", not adaptive")
        points = points.assign(panel=threat.capitalize(), line=lines, dash=weak.astype(int))
        points["floor"] = None if threat in audit.on_features else floor
        if charts.is_legible(points):
            draw = partial(
                charts.draw_lines,
                points=points,
                x_label=_axis(audit.units[threat]),
                y_label=_score(audit),
            )
            yield Figure(threat, f"The worst case ({threat}): {charts.SPREAD}.", draw)


def each_attack(audit: Audit, colours: dict[str, int]) -> Iterator[Figure]:
    """For each threat, a panel for each model with a line for each attack."""
    for threat in audit.threats:
        points = _points(audit.curves, threat, audit, colours).dropna(subset="value")
        points = points[points.groupby(["model", "attack"]).x.transform("max") > 0]
        is_legible = charts.is_legible(points.assign(panel=points.model, line=points.attack))
        if is_legible and points.attack.nunique() > 1:
            caption = f"Each attack ({threat}): the mean over the seeds."
            draw = partial(_draw_attacks, points=points, score=_score(audit))
            yield Figure(f"{threat}-attacks", caption, draw)


def _axis(unit: str) -> str:
    return f"Flips, in % {unit}" if _is_share(unit) else _AXES.get(unit, f"Budget: {unit}")


def _is_share(unit: str) -> bool:
    return unit.startswith("of ")


def _score(audit: Audit) -> str:
    return f"Test {score_name(audit.metric)} in %"


def _points(runs: pd.DataFrame, threat: str, audit: Audit, colours: dict[str, int]) -> pd.DataFrame:
    runs = runs[runs.threat == threat]
    x = runs.budget * (100 if _is_share(audit.units[threat]) else 1)
    places = runs.model.map(list(audit.models).index)
    return runs.assign(x=x, colour=runs.model.map(colours), column=places)


def _draw_attacks(figure: Canvas, points: pd.DataFrame, score: str) -> None:
    """All panels have one scale, so that a flat line looks flat."""
    attacks, models = sorted(set(points.attack)), [x for _, x in points.groupby("column")]
    panels = charts.grid(figure, [x.model.iloc[0] for x in models])
    for axes, own in zip(panels, models, strict=True):
        for attack, line in own.groupby("attack"):
            colour = charts.colour_of(line.colour.iloc[0])
            axes.plot(line.groupby("x").value.mean(), **_style(attacks.index(attack), colour))
        axes.set(xlabel=_axis(own.unit.iloc[0]), ylabel=score)
    lows, highs = zip(*(axes.get_ylim() for axes in panels), strict=True)
    for axes in panels:
        axes.set_ylim(min(lows), max(highs))
    _legend(figure, attacks)


def _style(number: int, colour: str) -> dict[str, Any]:
    """A colour stands for a model, so the lines of one panel differ in their dashes and markers."""
    dash, marker = (x[number % len(x)] for x in (charts.DASHES, charts.MARKERS))
    face = "white" if number % 2 else colour
    return {"color": colour, "ls": dash, "marker": marker, "markersize": 4.5, "mfc": face}


def _legend(figure: Canvas, labels: list[str]) -> None:
    for number, label in enumerate(labels):
        figure.axes[0].plot([], [], label=charts.visible(label), **_style(number, "0.3"))
    charts.legend(figure)


def draw_grids(
    figure: Canvas, gains: pd.DataFrame, grids: pd.DataFrame, colours: dict[str, int]
) -> None:
    """Draw attacked against clean accuracy, with a line over T for each β.

    Args:
        figure: An empty one.
        gains: A row for each panel, with its audited `model`, `family` and `attack`.
        grids: The points of all families.
        colours: Of the models.
    """
    keys = ["family", "attack", "beta", "T", "model"]
    means = grids[grids.has_results].groupby(keys, as_index=False)[["clean", "value"]].mean()
    orders = sorted(set(means.beta))
    titles = [f"{x.model}, {x.attack}".replace(" by ", "\nby ") for x in gains.itertuples()]
    for axes, own in zip(charts.grid(figure, titles, 4.2), gains.itertuples(), strict=True):
        panel = means[(means.family == own.family) & (means.attack == own.attack)]
        colour = charts.colour_of(colours[own.model])
        for beta, line in panel.groupby("beta"):
            axes.plot(line.clean, line.value, **_style(orders.index(beta), colour))
            for T, x, y in zip(line["T"], line.clean, line.value, strict=True):
                axes.annotate(f"{T:g}", (x, y), (5, 3), textcoords="offset points", color=colour)
        ring = panel[panel.model == own.model]
        axes.scatter(ring.clean, ring.value, 130, fc="none", ec="black", label="audited")
        axes.set(xlabel="Clean validation accuracy in %", ylabel="Attacked test accuracy in %")
        axes.margins(0.1)
    _legend(figure, [f"β = {beta:g}" + " (the twin)" * (beta == 1) for beta in orders])
