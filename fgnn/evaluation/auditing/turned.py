"""What an attack on graphs has changed, and a few small graphs that it has turned, to be drawn."""

import torch
from torch import Tensor

from fgnn.evaluation.outcome import Findings, Outcome
from fgnn.evaluation.scenario import Scenario
from fgnn.graph import Graphs
from fgnn.graph.kinds import node_kinds
from fgnn.threats.graphs import DELETION

DRAWN, MAX_NODES = 3, 32


def turned_graphs(job: Scenario, outcome: Outcome, fates: dict[str, Tensor]) -> Findings:
    """The counts of the changes, and the drawings as curves with a point for each row.

    A row has a `graph` and its `answer`, and either an edge from `first` to `second` with its
    `change` of +1, −1 or 0, or, if the two are one node, that node's `kind` and the new one.
    """
    graphs, found = job.dataset.graph, outcome.attacked.of_graphs
    assert isinstance(graphs, Graphs)
    if found is None:
        return Findings(perturbation={"added": 0, "deleted": 0, "rekinded": 0})
    is_flip = found.changes[:, 0] != found.changes[:, 1]
    deleted, flips = int((found.changes[:, 2] == DELETION).sum()), int(is_flip.sum())
    counts = {"added": flips - deleted, "deleted": deleted, "rekinded": len(is_flip) - flips}
    kinds, rows = node_kinds(graphs), []
    kinds = torch.zeros_like(graphs.batch) if kinds is None else kinds
    for place in _typical(graphs, fates):
        item, answer = int(fates["node"][place]), int(fates["prediction"][place])
        own = kinds[graphs.batch == item].tolist()
        parts = {(node, node): (kind, kind) for node, kind in enumerate(own)}
        parts |= dict.fromkeys(
            map(tuple, graphs.take(torch.tensor([item])).links.T.tolist()), (0, 0)
        )
        for i, j, kind in found.changes[found.graphs == item].tolist():
            pair = (i, j) if graphs.directed else (min(i, j), max(i, j))
            parts[pair] = (own[i], kind) if i == j else (0, -1 if kind == DELETION else 1)
        rows += [(item, answer, *pair, *values) for pair, values in parts.items()]
    names = "graph", "answer", "first", "second", "kind", "change"
    curves = {f"turned_{x}": list(y) for x, y in zip(names, zip(*rows, strict=True), strict=False)}
    return Findings(curves=curves, perturbation=counts)


def _typical(graphs: Graphs, fates: dict[str, Tensor]) -> list[int]:
    """The places in `fates` of some turned graphs, from a low clean margin to a high one."""
    is_turned = (fates["clean_prediction"] == fates["label"]) & (
        fates["prediction"] != fates["label"]
    )
    places = (is_turned & (graphs.sizes[fates["node"]] <= MAX_NODES)).nonzero().flatten()
    ordered = places[fates["clean_margin"][places].argsort(stable=True)].tolist()
    ranks = {int((x + 0.5) / DRAWN * len(ordered)) for x in range(DRAWN)}
    return [place for rank, place in enumerate(ordered) if rank in ranks]
