"""Many moves in one query. A flip acts on the nodes around its ends, and a query answers for all
nodes at once. So moves that lie apart are tried together, and each is credited with the nodes that
are nearest to it.

A *move* is a row (undone, u, v): it undoes the flip in that place, or makes the flip (u, v), or
both. What it does not do is −1. The loops are compiled, and run on the host.
"""

import math
from typing import NamedTuple

import numpy as np

from fgnn.kernels.cpu.jit import borrowing, compiled

Array = np.ndarray
HOPS, FAINTEST = 3, 0.02  # how far a move's effect is followed, and down to which nearness
SLOPE = 0.5  # the margin, in units of τ, over which the hope of losing a node falls by 1/e


class Stakes(NamedTuple):
    """What the attacked nodes are worth to the attacker."""

    places: Array  # [all nodes]: each one's place among the attacked nodes, or −1
    labels: Array  # [attacked nodes]
    steps: Array  # [attacked nodes, steps], as `Harm.steps` has them
    weights: Array  # [attacked nodes]
    unit: float  # of the margins
    hope: float  # the most that a step is worth before it is taken, as a share


class Plan(NamedTuple):
    """Which moves each query tries."""

    queries: Array  # [moves]: each one's query, or −1 if none has room for it
    owners: Array  # [queries, all nodes]: the move that is nearest to each node, or −1
    nearness: Array  # [queries, all nodes]: how near that is


@borrowing
def value(stakes: Stakes, place: int, logits: Array, row: int) -> float:
    """The `worth` of a node whose logits are that `row` of `logits`."""
    label, earlier, later = stakes.labels[place], -math.inf, -math.inf
    for other in range(logits.shape[1]):  # without a branch, as none could be predicted
        logit = logits[row, other]
        earlier = max(earlier, logit if other < label else -math.inf)
        later = max(later, logit if other > label else -math.inf)
    margin = logits[row, label] - max(earlier, later)
    margin -= 1e-9 * stakes.unit * (earlier >= later)  # of equal logits, the first is predicted
    return worth(stakes, place, margin)


@borrowing
def worth(stakes: Stakes, place: int, margin: float) -> float:
    """What the attacker has of a node with that `margin`: its lost steps, and hope for the next."""
    steps = left = stakes.steps.shape[1]
    while left > 0 and stakes.steps[place, left - 1] > margin:
        left -= 1
    way = (margin - stakes.steps[place, left - 1]) / stakes.unit if left else math.inf
    return float(
        stakes.weights[place] * (steps - left + stakes.hope * math.exp(-way / SLOPE)) / steps
    )


@compiled
def values(stakes: Stakes, logits: Array) -> Array:
    """[attacked nodes]: each one's `value`, from their `logits`."""
    found = np.empty(len(logits))
    for place in range(len(logits)):
        found[place] = value(stakes, place, logits, place)
    return found


@compiled
def plan(
    indptr: Array, neighbours: Array, ends: Array, queries: int, size: int, apart: float
) -> Plan:
    """Give each move, the first ones first, to one of so many `queries` of at most `size` moves.

    Nearness is 1 at a move's `ends` [moves, 4], and along a path it is divided by 1 + the degree of
    each node that is reached. In one query, no end or neighbour of one is nearer than `apart` to
    two moves.
    """
    shape = queries, len(indptr) - 1
    found = Plan(np.full(len(ends), -1), np.full(shape, -1), np.zeros(shape))
    sizes, front = np.zeros(queries, np.int64), np.empty(len(neighbours) + 4, np.int64)
    for move in range(len(ends)):
        for turn in range(queries):
            query = (move + turn) % queries
            if sizes[query] < size and _is_free(
                indptr, neighbours, ends[move], found.nearness[query], apart
            ):
                found.queries[move], sizes[query] = query, sizes[query] + 1
                _claim(
                    indptr,
                    neighbours,
                    ends[move],
                    move,
                    found.owners[query],
                    found.nearness[query],
                    front,
                )
                break
    return found


@borrowing
def _is_free(indptr: Array, neighbours: Array, ends: Array, nearness: Array, apart: float) -> bool:
    for end in ends:
        if end >= 0 and nearness[end] >= apart:
            return False
    for end in ends:
        for entry in range(indptr[end], indptr[end + 1] if end >= 0 else 0):
            node = neighbours[entry]
            if min(nearness[node], 1 / (indptr[node + 1] - indptr[node] + 1)) >= apart:
                return False
    return True


@borrowing
def _claim(
    indptr: Array,
    neighbours: Array,
    ends: Array,
    move: int,
    owners: Array,
    nearness: Array,
    front: Array,
) -> None:
    start = size = 0
    for end in ends:
        if end >= 0 and owners[end] != move:
            nearness[end], owners[end], front[size], size = 1.0, move, end, size + 1
    for _ in range(HOPS):
        first, start = start, size
        for node in front[first:start]:
            for entry in range(
                indptr[node], indptr[node + 1] if nearness[node] > 2 * FAINTEST else 0
            ):
                other = neighbours[entry]
                near = nearness[node] / (indptr[other + 1] - indptr[other] + 1)
                if near > nearness[other] and (near > FAINTEST or nearness[node] == 1):
                    if owners[other] != move:
                        front[size], size = other, size + 1
                    nearness[other], owners[other] = near, move


@borrowing
def credit(stakes: Stakes, before: Array, logits: Array, owners: Array, gains: Array) -> None:
    """Add each attacked node's change of value in one query to the `gains` of its owner."""
    for node in range(len(owners)):
        place = stakes.places[node]
        if owners[node] >= 0 and place >= 0:
            gains[owners[node]] += value(stakes, place, logits, place) - before[place]


@compiled
def accept(
    indptr: Array,
    neighbours: Array,
    moves: Array,
    ends: Array,
    gains: Array,
    room: Array,
    vacant: int,
    apart: float,
) -> Array:
    """[moves]: which to make. They lie `apart`, and add at most `vacant` flips.

    A move that keeps the number of flips is made if it gains. The best additions fill what is
    vacant, and then each takes the place of the cheapest removal, if the two gain together. With
    a negative `vacant`, so many are removed. `room` [all nodes] is updated.
    """
    made, order = np.zeros(len(moves), np.bool_), np.argsort(-gains)
    owners, nearness = np.full(len(room), -1), np.zeros(len(room))
    front, removals, cheapest = (
        np.empty(len(neighbours) + 4, np.int64),
        order[moves[order, 1] < 0],
        0,
    )

    def fits(move: int) -> bool:
        for end in ends[move, 2:]:
            if end >= 0 and room[end] < 1 and end != ends[move, 0] and end != ends[move, 1]:
                return False
        return gains[move] > -math.inf and _is_free(indptr, neighbours, ends[move], nearness, apart)

    def make(move: int) -> None:
        made[move] = True
        _claim(indptr, neighbours, ends[move], move, owners, nearness, front)
        for side in range(4):
            if ends[move, side] >= 0:
                room[ends[move, side]] += 1 if side < 2 else -1

    for move in order:
        if moves[move, 1] < 0:
            if vacant < 0 and fits(move):
                make(move)
                vacant += 1
        elif moves[move, 0] >= 0:
            if gains[move] > 0 and fits(move):
                make(move)
        elif vacant > 0:
            if fits(move):
                make(move)
                vacant -= 1
        else:
            while cheapest < len(removals) and not fits(removals[cheapest]):
                cheapest += 1
            if (
                cheapest < len(removals)
                and gains[move] + gains[removals[cheapest]] > 0
                and fits(move)
            ):
                make(move)
                make(removals[cheapest])
    return made
