"""What the attacks did to a model: what they changed, who fell, and one node that they turned."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fgnn.analysis.audit import Audit
from fgnn.analysis.comparison import worst_runs
from fgnn.analysis.targets import fallen, recalls
from fgnn.report import charts
from fgnn.report.audit import graphs
from fgnn.report.document import Block, Canvas, Figure, Table
from fgnn.results.runs import Run

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_CLASSES = 20  # more make a picture of their pairs illegible
_INCHES = 5.2, 3.3  # so that a telephone shows it whole
_CHANGES = ("first", "second", "added", "deleted")
_EDGES = {0: ("0.6", "-", "edge"), 1: ("#CC3311", "-", "added"), -1: ("#CC3311", ":", "deleted")}


def what_the_attacks_did(title: str, model: str, audit: Audit) -> Iterator[Block]:
    """For each threat's worst attack at the largest budget. Older runs stored none of it."""
    own = audit.frame.query("model == @model and threat != 'clean' and node >= 0")
    worst = {
        threat: worst_runs(rows[rows.budget == rows.budget.max()])
        for threat, rows in own.groupby("threat", sort=False)
    }
    if not worst:
        return
    named = {f"{x}, {audit.budget_text(x, rows.budget.iloc[0])}": rows for x, rows in worst.items()}
    runs = {name: [audit.numbered[x] for x in rows.run.unique()] for name, rows in named.items()}
    changes, pictures = (
        (graphs.changes, graphs.pictures) if audit.has_graphs else (_changes, _pictures)
    )
    yield changes(f"{title}: what the attacks on {model} changed", runs)
    for threat, (name, found) in zip(worst, runs.items(), strict=True):
        yield from pictures(f"{model}-{threat}", f"{model} under {name}", found)
    yield _who_fell(f"{title}: which targets of {model} fell", named, audit.has_graphs)
    yield _recalls(f"{title}: the recall of {model} for each class", named)


def _edge_changes(runs: list[Run]) -> pd.DataFrame:
    """The mean number of edges `added` and `deleted` between the classes `first` and `second`."""
    stored = [pd.DataFrame({x: run.curve(f"change_{x}") for x in _CHANGES}) for run in runs]
    return (pd.concat(stored).groupby(["first", "second"]).sum() / len(runs)).reset_index()


def _changes(title: str, runs: dict[str, list[Run]]) -> Table:
    columns = []
    for found in runs.values():
        edges = _edge_changes(found)
        is_known = edges["first"] >= 0
        is_within = edges["first"] == edges.second
        parts = is_known & ~is_within, is_known & is_within, ~is_known
        counts = [edges[change][part].sum() for change in ("added", "deleted") for part in parts]
        notes = [run.record["perturbation"] for run in found]
        columns.append(counts + [np.mean([x[y] for x in notes]) for y in ("new_nodes", "entries")])
    places = "between two classes", "within a class", "at a new or unlabelled node"
    labels = [f"Edges {change} {place}" for change in ("added", "deleted") for place in places]
    counted = zip([*labels, "Nodes added", "Features changed"], *columns, strict=True)
    rows = [[name, *(f"{x:,.1f}" if x else "–" for x in xs)] for name, *xs in counted if any(xs)]
    note = "For the worst attack at the largest budget, as the mean over the seeds."
    return Table(title, ["change", *runs], 1, rows or [["Nothing", *["–"] * len(runs)]], [note])


def _who_fell(title: str, targets: dict[str, pd.DataFrame], are_graphs: bool) -> Table:
    cells = {}
    for name, rows in targets.items():
        bands = fallen(rows, are_graphs).set_index(["trait", "band"])
        texts = [f"{x:.0f}% of {n:,}" for x, n in zip(bands.value, bands["size"], strict=True)]
        cells[name] = pd.Series(texts, bands.index, object)
    table = pd.concat(cells, axis=1).fillna("–").reset_index()
    table = table.sort_values("trait", key=lambda x: pd.factorize(x)[0], kind="stable")
    note = "Of all seeds' targets that were right before, those that the attack turned."
    return Table(title, ["by", "band", *targets], 2, table.to_numpy().tolist(), [note])


def _recalls(title: str, targets: dict[str, pd.DataFrame]) -> Table:
    cells = {
        name: recalls(rows).apply(lambda x: f"{x.clean:.0f} → {x.attacked:.0f}", axis=1)
        for name, rows in targets.items()
    }
    table = pd.concat(cells, axis=1).fillna("–").rename(str).reset_index()
    note = "In % of the class's targets, before the attack and under it."
    return Table(title, ["class", *targets], 1, table.to_numpy().tolist(), [note])


def _pictures(name: str, subject: str, runs: list[Run]) -> Iterator[Figure]:
    edges = _edge_changes(runs).query("first >= 0")
    if len(edges) and edges.second.max() < MAX_CLASSES:
        caption = f"Edges by their ends' classes, for {subject}: the mean over the seeds."
        yield Figure(f"{name}-classes", caption, partial(_draw_classes, title=subject, edges=edges))
    if run := next((x for x in runs if x.curve("example_node")), None):
        nodes = pd.DataFrame({x: run.curve(f"example_{x}") for x in ("node", "label", "change")})
        caption = (
            f"One turned node, for {subject}: its neighbours, by number and in their true class's "
            "colour. Its ring has the colour of the model's answer."
        )
        answers = list(map(int, run.curve("example_answers")))
        draw = partial(_draw_example, title=subject, nodes=nodes.astype(int), answers=answers)
        yield Figure(f"{name}-node", caption, draw)


def _draw_classes(figure: Canvas, title: str, edges: pd.DataFrame) -> None:
    figure.set_size_inches(*_INCHES)
    figure.suptitle(title)
    classes, most = int(edges.second.max()) + 1, edges[["added", "deleted"]].max(axis=None)
    for axes, change in zip(figure.subplots(1, 2), ("added", "deleted"), strict=True):
        counts = np.where(np.tri(classes), 0.0, np.nan)
        counts[edges.second.astype(int), edges["first"].astype(int)] = edges[change]
        picture = axes.imshow(counts, cmap="Reds", vmin=0, vmax=most)
        axes.set(title=f"{edges[change].sum():,.0f} {change}", xlabel="Class", ylabel="Class")
        axes.locator_params(integer=True, nbins=min(classes, 10))
        axes.grid(visible=False)
    figure.colorbar(picture, ax=figure.axes, label="Edges", shrink=0.6)


def _draw_example(figure: Canvas, title: str, nodes: pd.DataFrame, answers: list[int]) -> None:
    """The first of the `nodes` is the turned one, and the others stand in a circle around it."""
    figure.set_size_inches(*_INCHES)
    figure.suptitle(title)
    nodes = pd.concat([nodes[:1], nodes[1:].sort_values(["change", "label"])])
    angles = np.linspace(0, 2 * np.pi, len(nodes) - 1, endpoint=False)
    nodes = nodes.assign(x=[0, *np.cos(angles)], y=[0, *np.sin(angles)])
    before, after = figure.subplots(1, 2)
    _draw_star(before, nodes[nodes.change < 1].assign(change=0), "Before", answers[0])
    _draw_star(after, nodes, "After", answers[1])
    for label in sorted({*nodes.label, *answers}):
        text = f"class {label}" if label >= 0 else "new or unlabelled"
        after.scatter([], [], 60, color=_colour(label), edgecolor="0.3", label=text)
    charts.legend(figure)


def _draw_star(axes: "Axes", nodes: pd.DataFrame, when: str, answer: int) -> None:
    for node in nodes[1:].itertuples():
        colour, dash, label = _EDGES[node.change]
        axes.plot([0, node.x], [0, node.y], color=colour, ls=dash, label=label, zorder=1)
        axes.text(1.3 * node.x, 1.3 * node.y, str(node.node), ha="center", va="center", size=7)
    axes.scatter(0, 0, 520, "white", edgecolor=_colour(answer), linewidth=3.5, zorder=2)
    axes.scatter(nodes.x, nodes.y, 150, list(map(_colour, nodes.label)), edgecolor="0.3", zorder=3)
    title = f"{when}: node {nodes.node.iloc[0]}\nis taken for class {answer}"
    axes.set(title=title, xlim=(-1.5, 1.5), ylim=(-1.5, 1.5))
    axes.set_axis_off()


def _colour(label: int) -> str:
    return charts.colour_of(label) if label >= 0 else "white"
