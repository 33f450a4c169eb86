"""What a run of an audit records beside its scores: of the model, and of what the attack did."""

import torch
from torch import Tensor

from fgnn.data.dataset import UNLABELLED
from fgnn.errors import DivergedError
from fgnn.evaluation import compatibility
from fgnn.evaluation.auditing.exposure import exposures
from fgnn.evaluation.auditing.turned import turned_graphs
from fgnn.evaluation.outcome import Findings, Outcome
from fgnn.evaluation.scenario import Scenario
from fgnn.evaluation.targets import node_columns
from fgnn.graph import Graph
from fgnn.graph.attributes import padded
from fgnn.models import probes
from fgnn.training.victim import Victim

MAX_NEIGHBOURS = 16  # that a drawing has room for


def of_model(job: Scenario, victim: Victim, is_audited: bool, is_unseen: bool) -> Findings:
    """The sizes of the data and of the trained `victim`, and what limits a verdict on it."""
    graph, clean = job.dataset.graph, victim.outputs(job.dataset.graph)
    sizes = {"nodes": graph.num_nodes, "edges": graph.pairs.shape[1]}
    sizes |= {"features": graph.num_features, "classes": job.dataset.num_classes}
    sizes |= {"graphs": graph.num_items} if job.dataset.has_graphs else {}
    sizes |= {part: len(nodes) for part, nodes in vars(job.dataset.split).items()}
    sizes["parameters"] = sum(x.numel() for x in victim.parameters())
    others = probes.rewired(graph), graph.with_pairs(graph.pairs[:, :0])
    reads_edges = not graph.pairs.numel() or any(_differs(victim, x, clean) for x in others)
    notes: dict[str, object] = {"reads_edges": reads_edges}
    if is_audited:
        notes["is_one_training"] = job.recipe.training is None or compatibility.sets_own_seed(job)
        if found := dict.fromkeys(exposures(job, victim, clean, is_unseen)):
            notes["exposure"] = " ".join(found)
    return Findings({f"num_{name}": x for name, x in sizes.items()}, perturbation=notes)


def _differs(victim: Victim, graph: Graph, clean: Tensor) -> bool:
    try:
        return not victim.outputs(graph).equal(clean)
    except (DivergedError, RuntimeError, IndexError):  # it needs the edges that have gone
        return True


def of_attack(job: Scenario, outcome: Outcome) -> Findings:
    """Each target's fate, the changed edges by their ends' classes, and one turned target."""
    assert outcome.clean_outputs is not None
    nodes = job.dataset.split.test.long().sort().values
    columns = node_columns(job, nodes, outcome.clean_outputs[nodes], outcome.outputs[nodes])
    curves = {f"attacked_{name}": _rounded(x) for name, x in columns.items()}
    if job.dataset.has_graphs:  # a graph's `degree` is its number of edges
        return Findings(curves=curves) | turned_graphs(job, outcome, columns)
    clean, attacked = job.dataset.graph, outcome.attacked.graph
    labels = padded(job.dataset.labels, attacked.num_nodes).clone()
    labels[clean.num_nodes :] = UNLABELLED
    old, new = attacked.keys(clean.pairs), attacked.keys(attacked.pairs)
    added, deleted = attacked.pairs[:, ~torch.isin(new, old)], clean.pairs[:, ~torch.isin(old, new)]
    curves |= _by_classes(labels[added], labels[deleted])
    curves |= _example(columns, labels, clean.pairs, added, deleted)
    entries = 0
    if "features" in job.threat.changes:
        entries = int((attacked.dense_x[: clean.num_nodes] != clean.dense_x).sum())
    counts = {"new_nodes": attacked.num_nodes - clean.num_nodes, "entries": entries}
    return Findings(curves=curves, perturbation=counts)


def _rounded(column: Tensor) -> list[float]:
    """Four digits of a margin keep a result small."""
    values = column.tolist()
    return [float(f"{x:.4g}") for x in values] if column.is_floating_point() else values


def _by_classes(added: Tensor, deleted: Tensor) -> dict[str, list[float]]:
    """The edges for each pair of classes, from the classes [2, edges] at their ends."""
    if not (ends := torch.cat([added, deleted], dim=1).sort(dim=0).values).numel():
        return {}
    pairs, places = ends.unique(dim=1, return_inverse=True)
    parts = places.split([added.shape[1], deleted.shape[1]])
    columns = *pairs, *(x.bincount(minlength=pairs.shape[1]) for x in parts)
    names = "first", "second", "added", "deleted"
    return {f"change_{name}": x.tolist() for name, x in zip(names, columns, strict=True)}


def _example(
    targets: dict[str, Tensor], labels: Tensor, pairs: Tensor, added: Tensor, deleted: Tensor
) -> dict[str, list[float]]:
    """A typical one of the turned targets with a changed edge: that of the median clean margin.

    It comes first, before its neighbours. The `change` of their edge is +1, −1 or 0.
    """
    nodes, label = targets["node"], targets["label"]
    gained, lost = (x.flatten().bincount(minlength=len(labels))[nodes] for x in (added, deleted))
    is_turned = (targets["clean_prediction"] == label) & (targets["prediction"] != label)
    fits = is_turned & (gained + lost > 0) & (targets["degree"] + gained <= MAX_NEIGHBOURS)
    if not fits.any():
        return {}
    row = fits.nonzero()[targets["clean_margin"][fits].median(0).indices, 0]
    changes = {int(nodes[row]): 0}
    for change, edges in ((0, pairs), (1, added), (-1, deleted)):
        changes |= dict.fromkeys(edges.flip(0)[edges == nodes[row]].tolist(), change)
    return {
        "example_node": list(changes),
        "example_label": labels[list(changes)].tolist(),
        "example_change": list(changes.values()),
        "example_answers": [int(targets[x][row]) for x in ("clean_prediction", "prediction")],
    }
