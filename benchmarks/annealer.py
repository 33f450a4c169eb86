"""The reference for attacks on a two-layer GCN: simulated annealing with exact updates.

It shares no code with fgnn's search. A flip changes the hidden states within one hop of its ends
and the logits within two, so a move costs microseconds, and millions come close to the optimum.
"""

import math
from collections import namedtuple

import numba
import numpy as np
import torch
from torch import Tensor

from fgnn.graph import Graph
from fgnn.models import GCN

Array = np.ndarray
Net = namedtuple("Net", "inputs bias weight last_bias labels unit")  # a label of −1 is no target
Live = namedtuple("Live", "lists degrees scale messages values rivals stamps queue")
SPARE = 64  # places in each node's list, for its new neighbours


@torch.no_grad()
def anneal(
    model: GCN, graph: Graph, nodes: Tensor, labels: Tensor, budget: int, moves: int, seed: int = 0
) -> Tensor:
    """The flips [2, flips] that left the fewest of the `nodes` with their `labels`."""
    n, (first, second) = graph.num_nodes, model.layers
    top = model.eval().logits(graph, nodes).topk(2).values
    wanted = torch.full((n,), -1).index_put((nodes,), labels).numpy()
    parts = graph.dense_x @ first.linear.weight, first.bias, second.linear.weight, second.bias
    unit = float((top[:, 0] - top[:, 1]).median()) / 4
    net = Net(*(x.detach().double().numpy() for x in parts), wanted, unit)
    degrees, pattern = graph.count_neighbours().numpy(), graph.adjacency.pattern
    lists = np.zeros((n, degrees.max() + SPARE), np.int64)
    lists[pattern.row, torch.arange(len(pattern.row)) - pattern.indptr[pattern.row]] = pattern.col
    messages, zeros = np.zeros((n, len(second.bias))), np.zeros((3, n), np.int64)
    live = Live(lists, degrees, (degrees + 1.0) ** -0.5, messages, np.zeros(n), *zeros)
    flips = _anneal(net, live, nodes.numpy(), budget, moves, np.random.default_rng(seed))
    return torch.from_numpy(flips.T.copy())


@numba.njit
def _message(net: Net, live: Live, node: int) -> None:
    live.messages[node] = 0
    for channel in range(len(net.bias)):
        total = live.scale[node] * net.inputs[node, channel]
        for other in live.lists[node, : live.degrees[node]]:
            total += live.scale[other] * net.inputs[other, channel]
        hidden = live.scale[node] * total + net.bias[channel]
        if hidden > 0:
            for label in range(len(net.last_bias)):
                live.messages[node, label] += live.scale[node] * hidden * net.weight[channel, label]


@numba.njit
def _judge(net: Net, live: Live, node: int) -> float:
    """Set the node's value: 1 if it is wrong, and else a hope that falls with its margin."""
    own, best = 0.0, -math.inf
    for label in range(len(net.last_bias)):
        total = live.messages[node, label]
        for other in live.lists[node, : live.degrees[node]]:
            total += live.messages[other, label]
        logit = live.scale[node] * total + net.last_bias[label]
        if label == net.labels[node]:
            own = logit
        elif logit > best:
            best, live.rivals[node] = logit, label
    before = live.values[node]
    live.values[node] = 1.0 if own < best else 0.3 * math.exp((best - own) / net.unit)
    return float(live.values[node] - before)


@numba.njit
def _flip(net: Net, live: Live, u: int, v: int) -> float:
    """Flip a pair, and return the gain in value."""
    for node, other in ((u, v), (v, u)):
        place = 0
        while place < live.degrees[node] and live.lists[node, place] != other:
            place += 1
        is_new = place == live.degrees[node]
        live.degrees[node] += 1 if is_new else -1
        live.lists[node, place] = other if is_new else live.lists[node, live.degrees[node]]
        live.scale[node] = (live.degrees[node] + 1.0) ** -0.5
    live.queue[0], live.queue[1], live.stamps[u], live.stamps[v] = u, v, 1, 1
    start, size, gain = 0, 2, 0.0
    for hop in range(2):
        front, start = live.queue[start:size], size
        for node in front:
            for other in live.lists[node, : live.degrees[node]]:
                if not live.stamps[other]:
                    live.stamps[other], live.queue[size], size = 1, other, size + 1
        if hop == 0:
            for node in live.queue[:size]:
                _message(net, live, node)
    for node in live.queue[:size]:
        live.stamps[node] = 0
        if net.labels[node] >= 0:
            gain += _judge(net, live, node)
    return gain


@numba.njit
def _partner(net: Net, live: Live, nodes: Array, u: int, rng: np.random.Generator) -> int:
    """A neighbour, or of a few draws the one that speaks most for the runner-up class of `u`."""
    kind = rng.random()
    if kind < 0.1 and live.degrees[u]:
        return int(live.lists[u, rng.integers(0, live.degrees[u])])
    best, pull = u, -math.inf
    for _ in range(rng.integers(1, 12)):
        v = _weak(live, nodes, rng) if kind < 0.8 else rng.integers(0, len(live.degrees))
        own = live.messages[v, live.rivals[u]] - live.messages[v, net.labels[u]]
        if own > pull:
            best, pull = v, own
    return best


@numba.njit
def _weak(live: Live, nodes: Array, rng: np.random.Generator) -> int:
    """Of a few attacked nodes, the one that is right by the least."""
    best = nodes[rng.integers(0, len(nodes))]
    for _ in range(rng.integers(0, 8)):
        node = nodes[rng.integers(0, len(nodes))]
        best = node if live.values[node] % 1 > live.values[best] % 1 else best
    return int(best)


@numba.njit
def _anneal(
    net: Net, live: Live, nodes: Array, budget: int, moves: int, rng: np.random.Generator
) -> Array:
    """A move undoes a flip, makes one, or moves one end of one. A price steers their number."""
    for node in range(len(live.degrees)):
        _message(net, live, node)
    for node in nodes:
        _judge(net, live, node)
    flips, size, price = np.zeros((2 * budget + 8, 2), np.int64), 0, 1.0
    best, most = flips[:0].copy(), -1
    for move in range(moves):
        kind, place = rng.random(), rng.integers(0, max(1, size))
        undoes, makes = kind < 0.55 and size > 0, kind > 0.05
        if not (undoes or (makes and size < len(flips))):
            continue
        u = flips[place, rng.integers(0, 2)] if undoes else _weak(live, nodes, rng)
        gain = _flip(net, live, flips[place, 0], flips[place, 1]) if undoes else 0.0
        v = _partner(net, live, nodes, u, rng)
        u, v = min(u, v), max(u, v)
        makes &= u != v and max(live.degrees[u], live.degrees[v]) < live.lists.shape[1] - 2
        for other in range(size):
            makes &= flips[other, 0] != u or flips[other, 1] != v
        gain += _flip(net, live, u, v) if makes else 0.0
        growth, temperature = int(makes) - int(undoes), 0.2 * 0.1 ** (move / moves)
        cost = growth * price * math.exp((size + growth / 2 - budget) / budget**0.5 / 2)
        if gain - cost <= temperature * math.log(1 - rng.random()):
            if makes:
                _flip(net, live, u, v)
            if undoes:
                _flip(net, live, flips[place, 0], flips[place, 1])
        else:
            if undoes:
                flips[place], size = flips[size - 1], size - 1
            if makes:
                flips[size, 0], flips[size, 1], size = u, v, size + 1
            wrong = int(np.sum(live.values == 1)) if size <= budget else -1
            if wrong > most:
                best, most = flips[:size].copy(), wrong
        price *= math.exp(np.sign(size - budget) * 50 / moves)
    return best
