"""The admissible flips of highest score, found tile by tile.

The score is the loss's change to first order: g_ij·w for a new edge of weight w, and −g_ij·A_ij for
a deletion. Both are divided by w.
"""

import numpy as np
import torch
from torch import Tensor

from fgnn.attacks.modification.meta.constraints import Constraints
from fgnn.attacks.modification.meta.gradient import MetaGradient
from fgnn.graph import Graph
from fgnn.graph.pairs import pair_keys

TILE = 384  # a tile and its two operands stay in cache
GPU_TILE = 4096  # a GPU wants few and large ones


def best_flips(
    gradient: MetaGradient, graph: Graph, flipped: Tensor, constraints: Constraints, count: int
) -> Tensor:
    """Return the flips of highest score, [2, flips], best first.

    Each is admissible also after the ones before it. The result is empty if no flip is admissible.

    Args:
        gradient: The meta-gradient g. Only the chosen flips leave its device.
        graph: The graph with the flips so far, on the CPU.
        flipped: Those flips, [2, flips]. None of them is undone.
        constraints: Which flips are admissible.
        count: The most flips to return.
    """
    nodes, edges = graph.num_nodes, graph.pairs
    degrees = graph.count_neighbours().numpy()
    additions, addition_scores, of_edges = _scan(
        gradient, edges, flipped, degrees, constraints, count
    )

    first, second = degrees[edges.numpy()]
    deletable = torch.from_numpy(constraints.allow(degrees, first, second, -1))
    deletable &= ~torch.isin(pair_keys(edges, nodes), pair_keys(flipped, nodes))
    pairs = torch.cat([additions, edges[:, deletable].to(additions)], dim=1)
    deletion_scores = -(of_edges * graph.pair_weights.to(of_edges))[deletable] / graph.new_weight
    scores = torch.cat([addition_scores, deletion_scores])

    chosen = []
    for index in scores.topk(min(count, len(scores))).indices.tolist():
        pair, change = pairs[:, index].cpu().numpy(), 1 if index < len(addition_scores) else -1
        if constraints.allow(degrees, degrees[pair[0]], degrees[pair[1]], change):
            degrees[pair] += change
            chosen.append(index)
    return pairs[:, chosen].cpu()


def _scan(
    gradient: MetaGradient,
    edges: Tensor,
    flipped: Tensor,
    degrees: np.ndarray,
    constraints: Constraints,
    count: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """The best admissible additions and their g, and g on every edge."""
    distinct, kind = np.unique(degrees, return_inverse=True)
    allowed = constraints.allow(degrees, distinct[:, None], distinct[None, :], +1)
    device, size = gradient.n.device, TILE if gradient.n.is_cpu else GPU_TILE
    penalty = torch.from_numpy(allowed).log().to(device)  # 0 or −∞
    kinds = torch.from_numpy(kind).to(device)

    taken = torch.cat([edges, flipped.sort(0).values], dim=1)
    in_tile, taken = _by_tile(taken, len(degrees), size), taken.to(device)
    of_taken = gradient.left.new_empty(taken.shape[1])
    pairs, scores = taken.new_empty(2, 0), of_taken.new_empty(0)
    for i, j, tile in gradient.tiles(size):
        if (members := in_tile.get((i // size, j // size))) is not None:
            local = taken[0, members] - i, taken[1, members] - j
            of_taken[members] = tile[local]
            tile[local] = -torch.inf
        if not (top := tile.max()) < torch.inf:
            raise FloatingPointError("The meta-gradient is not finite: scale the features down.")
        if len(scores) == count and top <= scores[-1]:
            continue
        tile += penalty[:, kinds[j : j + size]].index_select(0, kinds[i : i + size])
        if i == j:
            tile += torch.full_like(tile, -torch.inf).tril()
        # The best entries lie in the rows with the best maxima.
        rows = tile.amax(1).topk(min(count, len(tile))).indices
        values, at = tile[rows].flatten().topk(min(count, tile.numel()))
        found = torch.stack([i + rows[at // tile.shape[1]], j + at % tile.shape[1]])
        scores = torch.cat([scores, values[values.isfinite()]])
        scores, best = scores.topk(min(count, len(scores)))
        pairs = torch.cat([pairs, found[:, values.isfinite()]], dim=1)[:, best]
    return pairs, scores, of_taken[: edges.shape[1]]


def _by_tile(pairs: Tensor, nodes: int, size: int) -> dict[tuple[int, int], Tensor]:
    """For each tile of that `size`, the positions of its pairs."""
    keys, order = (pairs[0] // size * nodes + pairs[1] // size).sort()
    keys, counts = keys.unique_consecutive(return_counts=True)
    groups = zip(keys.tolist(), order.split(counts.tolist()), strict=True)
    return {divmod(key, nodes): members for key, members in groups}
