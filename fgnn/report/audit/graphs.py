"""What an attack on a graph classifier changed, and a few graphs that it turned."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fgnn.report import charts
from fgnn.report.document import Canvas, Figure, Table
from fgnn.results.runs import Run

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLUMNS = "graph", "answer", "first", "second", "kind", "change"
_RED = "#CC3311"
_EDGES = {0: ("0.6", "-", 1.2, None), 1: (_RED, "-", 2.5, "added"), -1: (_RED, ":", 2.5, "deleted")}
_COUNTS = {"added": "Edges added", "deleted": "Edges deleted", "rekinded": "Nodes of a new kind"}


def changes(title: str, runs: dict[str, list[Run]]) -> Table:
    """A column for each of the named threats' `runs`."""
    rows = [
        [label, *(np.mean([x.record["perturbation"][key] for x in own]) for own in runs.values())]
        for key, label in _COUNTS.items()
    ]
    rows = [[label, *(f"{x:,.1f}" if x else "–" for x in counts)] for label, *counts in rows]
    exact = (np.mean([x.value("exact_share") or 0 for x in own]) for own in runs.values())
    rows.append(["Graphs whose worst case is exact", *(f"{x:.1%}" for x in exact)])
    note = "For the worst attack at the largest budget, as the mean over the seeds."
    return Table(title, ["change", *runs], 1, rows, [note])


def pictures(name: str, subject: str, runs: list[Run]) -> Iterator[Figure]:
    """Those of the first of the `runs` that has turned a small graph."""
    if run := next((x for x in runs if x.curve("turned_graph")), None):
        rows = pd.DataFrame({x: run.curve(f"turned_{x}") for x in _COLUMNS}).astype(int)
        labels = dict(zip(run.curve("attacked_node"), run.curve("attacked_label"), strict=True))
        caption = (
            f"Turned graphs, for {subject}, with what was changed in red. A node shows its kind. "
            "The graphs are numbered through all parts of the split."
        )
        draw = partial(_draw, title=subject, rows=rows.assign(label=rows.graph.map(labels)))
        yield Figure(f"{name}-graphs", caption, draw)


def _draw(figure: Canvas, title: str, rows: pd.DataFrame) -> None:
    """One below the other, so that a telephone shows them whole."""
    graphs = [own for _, own in rows.groupby("graph", sort=False)]
    figure.set_size_inches(5.2, 0.7 + 2.3 * len(graphs))
    figure.suptitle(title)
    for axes, own in zip(figure.subplots(len(graphs), squeeze=False)[:, 0], graphs, strict=True):
        _draw_graph(axes, own[own["first"] == own.second], own[own["first"] != own.second])
    charts.legend(figure)


def _draw_graph(axes: "Axes", nodes: pd.DataFrame, edges: pd.DataFrame) -> None:
    places = _layout(len(nodes), edges[edges.change < 1])
    for edge in edges.itertuples():
        colour, dash, width, label = _EDGES[edge.change]
        ends = places[[edge.first, edge.second]].T
        axes.plot(*ends, color=colour, ls=dash, lw=width, label=label, zorder=1)
    is_new = (nodes.kind != nodes.change).to_numpy()
    kept, new = places[~is_new], places[is_new]
    axes.scatter(kept[:, 0], kept[:, 1], 110, "white", edgecolor="0.3", zorder=2)
    if len(new):
        axes.scatter(new[:, 0], new[:, 1], 520, "white", ec=_RED, lw=2, label="new kind", zorder=2)
    for (x, y), old, now in zip(places, nodes.kind, nodes.change, strict=True):
        axes.text(
            x, y, f"{old}" if old == now else f"{old}→{now}", ha="center", va="center", size=6
        )
    graph, label, answer = nodes[["graph", "label", "answer"]].astype(int).iloc[0]
    axes.set_title(f"Graph {graph}, of class {label}, is taken for class {answer}")
    axes.set_aspect("equal", "datalim")
    axes.margins(0.1)
    axes.set_axis_off()


def _layout(nodes: int, edges: pd.DataFrame) -> np.ndarray:
    """[nodes, 2], whose distances follow those along the `edges`, with the long side across."""
    from scipy.sparse.csgraph import shortest_path

    links = np.zeros((nodes, nodes))
    links[edges["first"], edges.second] = 1
    hops = shortest_path(links, directed=False)
    hops = np.minimum(hops, hops[np.isfinite(hops)].max() / 2 + 2, where=np.isinf(hops), out=hops)
    # Classical scaling for a start, and then stress majorisation (Gansner et al., 2004).
    centring = np.eye(nodes) - 1 / nodes
    values, vectors = np.linalg.eigh(-centring @ hops**2 @ centring / 2)
    places = np.pad(vectors * np.sqrt(values.clip(0)), ((0, 0), (1, 0)))[:, :-3:-1]
    places = places + np.random.default_rng(0).normal(0, 0.05, (nodes, 2))
    weights = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
    inverse = np.linalg.pinv(np.diag(weights.sum(1)) - weights)
    for _ in range(100):
        gaps = places[:, None] - places
        pulls = weights * hops / np.linalg.norm(gaps, axis=2).clip(1e-9)
        places = inverse @ (pulls[:, :, None] * gaps).sum(1)
    return np.asarray(places)
