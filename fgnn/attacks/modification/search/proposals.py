"""Guess which moves are worth a place in a query.

The guess takes the model for one that averages: a new neighbour pulls a node's logits towards its
*message*, and the node passes some of that on. The messages are learned from the queries. As a
model may work otherwise, some moves are drawn blindly.
"""

import math
from typing import NamedTuple

import numpy as np

from fgnn.attacks.modification.search.moves import Stakes, worth
from fgnn.kernels.cpu.jit import borrowing, compiled

Array = np.ndarray
# Where a node comes from. A weak one is an attacked node that takes little to lose. For a rewiring,
# the first is an end of the flip that is undone.
WEAK, BESIDE_WEAK, REWIRED, ANYONE, ALIKE, NEIGHBOUR = range(6)
BLIND, GUESSED = 1, 12  # among how many the move is the best guess
KINDS = np.array(
    [
        (first, second, entrants)
        for first in (WEAK, BESIDE_WEAK, REWIRED)
        for second in (WEAK, BESIDE_WEAK, ANYONE, ALIKE, NEIGHBOUR)
        for entrants in (BLIND, GUESSED)
    ]
)
LEARNING_RATE = 0.2
PASSED_ON, HEARERS = 0.8, 12  # of a node's change, and to at most so many neighbours


class View(NamedTuple):
    """What the guesses know of the present graph."""

    indptr: Array
    neighbours: Array
    flips: Array  # [2, flips]
    signs: Array  # [flips]: 1 for an added edge, and −1 for a deleted one
    logits: Array  # [nodes, classes]
    values: Array  # [attacked nodes]
    weak: Array  # draws of weak nodes
    alike: Array  # [nodes, some]: others with alike features, which a filter may let pass
    controlled: Array  # the nodes of which a flip needs one. Empty if it needs none
    messages: Array  # [nodes, classes]


@compiled
def propose(view: View, stakes: Stakes, kinds: Array, seed: int) -> tuple[Array, Array]:
    """A move of each of these `kinds`, which are rows of `KINDS`, and its guessed gain."""
    np.random.seed(seed)
    moves, guesses = np.full((len(kinds), 3), -1), np.zeros(len(kinds))
    for move in range(len(kinds)):
        first, second, entrants = KINDS[kinds[move]]
        undone, old, old_sign = -1, 0, 0
        if first == REWIRED and len(view.signs):
            undone, side = _below(len(view.signs)), _below(2)
            node, old = view.flips[side, undone], view.flips[1 - side, undone]
            old_sign = -view.signs[undone]
        else:
            node = _draw(view, BESIDE_WEAK if first == BESIDE_WEAK else WEAK, 0)
        sign = -1 if second == NEIGHBOUR else 1
        is_open = len(view.controlled) == 0 or node in view.controlled
        if not is_open and second == NEIGHBOUR and undone < 0:
            node, is_open = view.controlled[_below(len(view.controlled))], True
        best, most = node, -math.inf
        for _ in range(entrants if second < ALIKE else min(entrants, 3)):
            if is_open:
                partner = _draw(view, second, node)
            else:
                partner = view.controlled[_below(len(view.controlled))]
            if entrants == BLIND:
                best = partner
                break
            # The entrants are judged by the ends alone, which is quicker.
            guess = _guess(view, stakes, node, partner, sign, old, old_sign, 0)
            guess += _guess(view, stakes, partner, node, sign, 0, 0, 0)
            if guess > most:
                best, most = partner, guess
        moves[move, 0], moves[move, 1], moves[move, 2] = undone, best, node
        if entrants != BLIND:
            guess = _guess(view, stakes, node, best, sign, old, old_sign, HEARERS)
            guess += _guess(view, stakes, best, node, sign, 0, 0, HEARERS)
            if old_sign:
                guess += _guess(view, stakes, old, node, old_sign, 0, 0, HEARERS)
            guesses[move] = guess
    return moves, guesses


@borrowing
def learn(view: View, places: Array, pairs: Array, logits: Array) -> None:
    """Correct the `messages` by the attacked nodes' `logits` after these new edges [2, edges]."""
    for edge in range(pairs.shape[1]):
        for side in range(2):
            node, partner = pairs[side, edge], pairs[1 - side, edge]
            if places[node] < 0:
                continue
            share = _share(view.indptr, node, partner, 1)
            for label in range(logits.shape[1]):
                before = view.logits[node, label]
                heard = before + (logits[places[node], label] - before) / share
                view.messages[partner, label] *= 1 - LEARNING_RATE
                view.messages[partner, label] += LEARNING_RATE * heard


@borrowing
def _guess(
    view: View,
    stakes: Stakes,
    node: int,
    first: int,
    first_sign: int,
    second: int,
    second_sign: int,
    hearers: int,
) -> float:
    """The gain around `node`, if it gains (sign 1) or loses (−1) each of two neighbours."""
    if hearers == 0 and stakes.places[node] < 0:
        return 0.0
    indptr, logits, messages, gain = view.indptr, view.logits, view.messages, 0.0
    one = first_sign * _share(indptr, node, first, first_sign)
    two = second_sign * _share(indptr, node, second, second_sign) if second_sign else 0.0
    for entry in range(indptr[node] - 1, min(indptr[node + 1], indptr[node] + hearers)):
        hearer = node if entry < indptr[node] else view.neighbours[entry]
        place = stakes.places[hearer]
        if place < 0:
            continue
        share = 1.0 if hearer == node else PASSED_ON * _share(indptr, node, hearer, 0)
        own, rival = 0.0, -math.inf
        for label in range(logits.shape[1]):
            change = one * (messages[first, label] - logits[node, label])
            change += two * (messages[second, label] - logits[node, label])
            logit, is_own = logits[hearer, label] + share * change, label == stakes.labels[place]
            own = logit if is_own else own
            rival = max(rival, -math.inf if is_own else logit)
        gain += worth(stakes, place, own - rival) - view.values[place]
    return gain


@borrowing
def _share(indptr: Array, node: int, other: int, sign: int) -> float:
    """An edge's weight in a GCN, after the degrees of its ends have changed by `sign`."""
    own = max(1, indptr[node + 1] - indptr[node] + 1 + sign)
    return 1 / math.sqrt(own * (indptr[other + 1] - indptr[other] + 1 + max(sign, 0)))


@borrowing
def _draw(view: View, source: int, node: int) -> int:
    if source == ANYONE:
        return _below(len(view.logits))
    if source == ALIKE:
        return int(view.alike[node, _below(view.alike.shape[1])])
    if source != NEIGHBOUR:
        node = view.weak[_below(len(view.weak))]
    degree = view.indptr[node + 1] - view.indptr[node]
    if source == WEAK or degree == 0:
        return node
    return int(view.neighbours[view.indptr[node] + _below(degree)])


@borrowing
def _below(limit: int) -> int:
    return int(np.random.random() * limit)
