"""The audit's plots."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from fgnn.analysis.audit import Audit
from fgnn.report import charts
from fgnn.report.document import Canvas, Figure

_AXES = {"edges": "Share of edges flipped", "features": "Radius ε", "injection": "Injected nodes"}


def against_budgets(audit: Audit) -> Iterator[Figure]:
    """For each threat: a panel for each model with a line for each attack, and the worst cases."""
    places = {model: place for place, model in enumerate(audit.models)}
    for threat in audit.threats:
        attacks, worst = (x[x.threat == threat] for x in (audit.curves, audit.worst))
        colours, names = pd.factorize(attacks.attack, sort=True)
        attacks = attacks.assign(panel=attacks.model, line=attacks.attack, colour=colours, dash=1)
        attacks = attacks.dropna(subset="value").sort_values("model", key=lambda x: x.map(places))
        attacks = attacks[attacks.groupby(["panel", "line"]).budget.transform("max") > 0]
        colours = len(names) + worst.model.map(places)
        worst = worst.assign(panel="Worst case", line=worst.model, colour=colours, dash=0)
        points = pd.concat([attacks, worst], ignore_index=True)
        if charts.is_legible(points := points.assign(x=points.budget, column=points.colour)):
            caption = f"Accuracy against the budget ({threat}): {charts.SPREAD}."
            yield Figure(threat, caption, partial(_draw_budgets, points=points, threat=threat))


def _draw_budgets(figure: Canvas, points: pd.DataFrame, threat: str) -> None:
    """All panels have one scale, so that a flat line looks flat."""
    charts.draw_lines(figure, points, _AXES[threat], "Test accuracy in %")
    lows, highs = zip(*(axes.get_ylim() for axes in figure.axes), strict=True)
    for axes in figure.axes:
        axes.set_ylim(min(lows), max(highs))


def draw_grids(figure: Canvas, gains: pd.DataFrame, grids: pd.DataFrame) -> None:
    """Draw attacked against clean accuracy, with a line over T for each β.

    Args:
        figure: An empty one.
        gains: A row for each panel, with its audited `model`, `family` and `attack`.
        grids: The points of all families.
    """
    keys = ["family", "attack", "beta", "T", "model"]
    means = grids[grids.has_results].groupby(keys, as_index=False)[["clean", "value"]].mean()
    orders = sorted(set(means.beta), reverse=True)
    titles = [f"{x.model}, {x.attack}".replace(" by ", "\nby ") for x in gains.itertuples()]
    for axes, own in zip(charts.grid(figure, titles, 4.2), gains.itertuples(), strict=True):
        panel = means[(means.family == own.family) & (means.attack == own.attack)]
        for beta, line in reversed(list(panel.groupby("beta"))):
            colour, style = charts.colour_of(orders.index(beta)), "o-" if beta == 1 else "s:"
            axes.plot(line.clean, line.value, style, color=colour, label=f"β = {beta:g}")
            for T, x, y in zip(line["T"], line.clean, line.value, strict=True):
                axes.annotate(f"{T:g}", (x, y), (5, 3), textcoords="offset points", color=colour)
        ring = panel[panel.model == own.model]
        axes.scatter(ring.clean, ring.value, 130, fc="none", ec="black", label="audited")
        axes.set(xlabel="Clean validation accuracy in %", ylabel="Attacked test accuracy in %")
        axes.margins(0.1)
    charts.legend(figure)
