"""The attacker's choice of what an added edge carries, where the user has not said it."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fgnn import seeds
from fgnn.attacks.target import Target
from fgnn.graph import Graph
from fgnn.tasks.margins import as_logits
from fgnn.threats.edges import Flips, apply_flips

TRIED_VALUES = 16
NODES_PER_EDGE = 4  # a trial adds one edge for so many nodes


def with_chosen_values(target: Target, seed: int) -> Target:
    """`target`, in whose graph every added edge will have the attributes of one real edge.

    An attacker who sees the victim tries some, and takes those with which edges between the
    predicted classes lower the margins most. Any other draws one. No label is read.
    """
    graph, rng = target.graph, seeds.generator("new edges", seed)
    if (own := graph.attributes) is None or own.edge_index is None or not own.unstated:
        return target
    real = (own.edge_index[0] != own.edge_index[1]).nonzero().flatten()
    real = real[rng.permutation(len(real))]
    rows = torch.cat([own.edges[x][real].reshape(len(real), -1).double() for x in own.unstated], 1)
    distinct = real[np.sort(np.unique(rows.numpy(), axis=0, return_index=True)[1])]
    values = [{x: own.edges[x][edge] for x in own.unstated} for edge in distinct[:TRIED_VALUES]]
    graphs = [replace(graph, attributes=replace(own, new_edges=own.new_edges | x)) for x in values]
    if (victim := target.victim) is None:
        return replace(target, graph=graphs[0])
    predicted = target.task.predictions(victim.outputs(graph))
    pairs = _between_classes(graph, predicted, rng)

    def margin(choice: Graph) -> float:
        outputs = as_logits(victim.outputs(apply_flips(choice, Flips(pairs), pairs.shape[1])))
        return float(target.task.margins(outputs.softmax(1), predicted).mean())

    return replace(target, graph=min(graphs, key=margin))


def _between_classes(graph: Graph, classes: Tensor, rng: np.random.Generator) -> Tensor:
    """[2, pairs]: distinct random pairs of nodes of different `classes`, which have no edge."""
    n = graph.num_nodes
    drawn = torch.from_numpy(rng.integers(n, size=(2, max(8, n // NODES_PER_EDGE))))
    keys = graph.keys(drawn[:, classes[drawn[0]] != classes[drawn[1]]]).unique()
    keys = keys[~torch.isin(keys, graph.keys(graph.pairs))]
    return torch.stack([keys // n, keys % n])
