"""Sparse noise on the edges of an undirected graph (Bojchevski et al., 2020)."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fgnn.graph import Graph, Pattern, SparseMatrix
from fgnn.graph.pairs import pair_keys

# SplitMix64 (Steele et al., 2014), in signed integers.
_GAMMA = 0x9E3779B97F4A7C15 - 2**64
_ROUNDS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64))


@dataclass(frozen=True)
class EdgeNoise:
    """Each absent edge appears with probability `p_add`, and each edge goes with `p_delete`.

    A pair's fate follows from the seed and the pair alone. So two graphs meet the same noise under
    one seed, and the difference of a model's outputs on them is not drowned in it.
    """

    p_add: float
    p_delete: float

    def sample(self, graph: Graph, seed: int, draw: int = 0, draws: int = 1) -> Graph:
        """One noisy copy of `graph`.

        An attack's relaxed edge of weight w in [0, 1] is present with that share. Its gradient is
        that of the mean, whatever the noise has done to it.

        Args:
            graph: Undirected.
            seed: Below 2⁶².
            draw: Which of the `draws` this is. Each has the noise's own distribution, but together
                they delete every edge about equally often, which steadies their mean.
            draws: How many copies share the `seed`.
        """
        edges = pair_keys(graph.pairs, graph.num_nodes)
        drawn = self._drawn_pairs(graph, seed + 1 + draw)
        places = torch.searchsorted(edges, drawn)
        is_old = torch.cat([edges, edges.new_full((1,), -1)]).index_select(0, places) == drawn
        is_kept = (_uniform(edges, seed) + draw / draws).frac() >= self.p_delete
        added = drawn.masked_select(~is_old)
        if not graph.is_weighted:
            return _unweighted(graph, torch.cat([edges.masked_select(is_kept), added]))

        weights = graph.pair_weights
        is_drawn = torch.zeros_like(is_kept).index_fill(0, places[is_old], True)
        noisy = weights.detach() * is_kept + (1 - weights.detach()) * is_drawn
        if weights.requires_grad:
            noisy = noisy + (1 - self.p_add - self.p_delete) * (weights - weights.detach())
        else:  # a deleted edge must be gone, as a model may ignore weights
            edges, noisy = edges[noisy > 0], noisy[noisy > 0]
        pairs = torch.stack(_ends(torch.cat([edges, added]), graph.num_nodes))
        return graph.with_pairs(pairs, torch.cat([noisy, noisy.new_ones(len(added))]))

    def _drawn_pairs(self, graph: Graph, seed: int) -> Tensor:
        """The keys i·n + j of pairs i < j, each with probability `p_add`, by geometric gaps."""
        n, keys = graph.num_nodes, torch.full((1,), -1, device=graph.device)
        count = int(self.p_add * n * n + 4 * math.sqrt(self.p_add * n * n)) + 1
        while self.p_add > 0 and int(keys[-1]) < n * n:
            counters = torch.arange(len(keys), len(keys) + count, device=keys.device)
            gaps = (-_uniform(counters, seed)).log1p() / math.log1p(-self.p_add)
            keys = torch.cat([keys, keys[-1] + (gaps.clamp(max=n * n).long() + 1).cumsum(0)])
        first, second = _ends(keys[1:], n)
        return keys[1:].masked_select(first < second)  # which also drops the keys from n² on


def new_seed() -> int:
    """A seed for `EdgeNoise.sample`, from PyTorch's global stream."""
    return int(torch.randint(2**62, ()))


def _ends(keys: Tensor, nodes: int) -> tuple[Tensor, Tensor]:
    first = keys.div(nodes, rounding_mode="trunc")
    return first, keys.sub(first, alpha=nodes)


def _unweighted(graph: Graph, keys: Tensor) -> Graph:
    """`graph` with the edges `keys`. `Graph.undirected` would take longer than a GCN does."""
    n = graph.num_nodes
    first, second = _ends(keys, n)
    both = torch.cat([keys, first.add(second, alpha=n)])
    both = torch.from_numpy(np.sort(both.numpy())) if both.is_cpu else both.sort().values
    weights = graph.adjacency.values.new_ones(len(both))
    return graph.with_adjacency(SparseMatrix(Pattern(*_ends(both, n), (n, n)), weights))


def _uniform(counters: Tensor, seed: int) -> Tensor:
    """The numbers in [0, 1) at these places of the stream `seed`, as float64."""
    bits = counters * _GAMMA + seed
    for shift, factor in _ROUNDS:
        bits = (bits ^ _shifted(bits, shift)) * factor
    return _shifted(bits ^ _shifted(bits, 31), 11).double() * 2.0**-53


def _shifted(bits: Tensor, places: int) -> Tensor:
    """To the right, with zeros coming in."""
    return (bits >> places) & ((1 << (64 - places)) - 1)
