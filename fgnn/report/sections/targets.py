"""What became of the targets of attacks on single nodes."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from fgnn.analysis.nodes import DEGREES, accuracy_by_degree, against_order_one, target_rows
from fgnn.analysis.summary import rank_rows, summarise
from fgnn.report import charts
from fgnn.report.document import Block, Canvas, Figure, Note, Table
from fgnn.report.study import Study
from fgnn.report.tables import headings, interval_text, mean_text, pivot, pool
from fgnn.results.labels import measure
from fgnn.results.nodes import has_nodes
from fgnn.results.runs import Run

PLACE = 25
MAX_FIGURES = 8

_SPREAD = "mean ± sample standard deviation over n seeds."
_RULES = {
    "high_degree": "the nodes of degree above 10",
    "margin": "up to 40 nodes chosen by margin among those that the attacker's GCN gets right",
}


def blocks(study: Study) -> Iterator[Block]:
    runs = study.frame[[run.is_targeted for run in study.frame.run]]
    done = runs[[has_nodes(run) for run in runs.run]] if len(runs) else runs
    if done.empty:
        return
    yield Note("\n".join(_threat_models(done)), heading="Targets")
    if "target_acc" not in study.metrics:
        note = f"Accuracy on the targets in %: {_SPREAD}"
        yield _table(study, runs, "target_acc", "target accuracy", note)
    attacked = done[[not run.is_clean for run in done.run]]
    if attacked.empty:
        return
    note = f"The share of the rightly classified targets that the attack turned, in %: {_SPREAD}"
    yield _table(study, attacked, "success_rate", "success rate", note)
    yield from _twins(study, done)
    yield _by_degree(study, target_rows(done))
    yield from _margin_plots(target_rows(attacked))


def _threat_models(runs: pd.DataFrame) -> list[str]:
    lines = (f"{x.attack}: {_threat_model(x.run)}" for x in runs.itertuples())
    return list(dict.fromkeys(lines))


def _threat_model(run: Run) -> str:
    settings = run.settings
    text = _RULES.get(str(settings["attack.target_nodes"]), "the nodes that were named")
    if run.is_clean:
        return f"with 0 flips, {text} are scored on the clean graph."
    if share := settings.get("attack.degree_share"):
        count = f"{run.budget:g} + " if run.budget else ""
        text += f", each with {count}{share:g} × its degree flips"
    if settings.get("attack.separate"):
        text += ". Each has its own copy of the graph, and test accuracy is the copies' mean."
    else:
        text += ". They are attacked in turn on one graph."
    return text + " The attacker sees test labels." * run.sees_test_labels


def _table(study: Study, runs: pd.DataFrame, metric: str, title: str, note: str) -> Table:
    cells = pool(measure(runs, metric, 100), ["row", "column"])
    cells = rank_rows(cells, lowest=metric == "success_rate")
    return pivot(f"{study.title}: {title}", cells, study.labels, headings(runs), [note])


def _twins(study: Study, runs: pd.DataFrame) -> Iterator[Table]:
    if len(gains := against_order_one(measure(runs, "target_acc", 100))):
        cells = gains.assign(text=[f"{interval_text(x)} (n={x.n})" for x in gains.itertuples()])
        note = "In points, with the 95% interval: Student's t over n runs paired by their seeds."
        title = f"{study.title}: target accuracy, fractional minus integer order"
        yield pivot(title, cells, study.labels, headings(cells), [note])


def _by_degree(study: Study, targets: pd.DataFrame) -> Table:
    cells = summarise(accuracy_by_degree(targets), ["row", "column", "band"])
    cells = cells.assign(
        text=[mean_text(cell) for cell in cells.itertuples()],
        row=cells.row * len(DEGREES) + cells.band,
        degrees=[list(DEGREES.values())[band] for band in cells.band],
    )
    note = f"Accuracy in % on the targets of each degree in the clean graph: {_SPREAD}"
    title, labels = f"{study.title}: target accuracy by degree", {"degrees": "degree"}
    return pivot(title, cells, study.labels | labels, headings(cells), [note])


def _margin_plots(targets: pd.DataFrame) -> Iterator[Figure]:
    """One for each attack, at its largest budget."""
    largest = targets.groupby(["dataset", "attack"]).row.transform("max")
    for _, own in list(targets[targets.row == largest].groupby("row"))[:MAX_FIGURES]:
        if own.column.nunique() <= charts.MAX_PANELS:
            name = charts.panel_titles(own[:1])[0]
            caption = (
                f"{name}: each target's margin before and after the attack, for all seeds. Below "
                "0 it is misclassified, and on the diagonal it is unmoved."
            )
            yield Figure(f"{name}-margins", caption, partial(_draw_margins, targets=own))


def _draw_margins(figure: Canvas, targets: pd.DataFrame) -> None:
    panels = dict(list(targets.sort_values("column").groupby("model", sort=False)))
    for axes, own in zip(charts.grid(figure, list(panels)), panels.values(), strict=True):
        was_right, is_right = own.clean_prediction == own.label, own.prediction == own.label
        kinds = {"right": is_right, "turned": was_right & ~is_right}
        kinds["wrong before and after"] = ~was_right & ~is_right
        for (name, chosen), colour in zip(kinds.items(), (0, 1, 9), strict=True):
            points = own.clean_margin[chosen], own.margin[chosen]
            axes.scatter(*points, s=9, color=charts.colour_of(colour), alpha=0.7, label=name)
        axes.axline((0, 0), slope=1, color="0.5", linewidth=0.8)
        axes.axhline(0, color="0.2", linewidth=0.8)
        axes.set(xlabel="Margin before", ylabel="Margin after")
    charts.legend(figure)
