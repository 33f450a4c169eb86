"""The search on one graph: every single change, and then larger sets from the best smaller ones.

It needs no gradient, which few graph classifiers give for an edge. What it does with k changes does
not depend on the budget, so a larger budget never leaves more, and the first k that turns the graph
is the fewest that it can find.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from fgnn.attacks.graphs.moves import Moves
from fgnn.attacks.graphs.queries import Query, as_changes
from fgnn.tasks.margins import as_logits
from fgnn.threats.graphs import Rules

# Work is counted in the nodes and edges of the copies that the victim is asked about.
EXACT_WORK = 4e7  # up to which every single change is tried: a molecule of about 340 atoms
SAMPLED_WORK = 1e7  # on the single changes of a larger graph
SET_WORK = 2e5  # on the sets of each further size, unless all of them take at most twice that
MIN_QUERIES, MAX_ESTIMATES = 256, 2**18


@dataclass
class Found:
    """What the search on one graph has found.

    Attributes:
        best: For 0, 1, 2, … changes, the most harmful set of at most so many.
        fewest: The size of the first set that made the answer wrong, or −1.
        exhausted: Up to which size every permitted set has been tried.
        is_flat: Whether the single changes gave at most two distinct margins.
        queries: For each size, how many copies were scored.
    """

    best: list[list[list[int]]] = field(default_factory=lambda: [[]])
    fewest: int = -1
    exhausted: int = 0
    is_flat: bool = False
    queries: list[int] = field(default_factory=lambda: [0])


@dataclass(frozen=True)
class Goal:
    """To make the answer another than `label`, whose clean `margin` is to fall.

    Unless it `stops` there, the search goes on to lower the margin, as a ranking needs.
    """

    label: int
    margin: float
    is_wrong: bool
    stops: bool


class Search:
    """For the graph `item`. A set of changes is a sorted row of places in `table`.

    Args:
        query: Scores copies of the graph.
        moves: Its single changes.
        rules: Say which sets are permitted.
        item: The graph's number.
        goal: What to do to it.
        pass_size: The work of one query.
        rng: For the order of the queries, and for some random sets.
    """

    def __init__(
        self,
        query: Query,
        moves: Moves,
        rules: Rules,
        item: int,
        goal: Goal,
        pass_size: int,
        rng: np.random.Generator,
    ) -> None:
        self.query, self.moves, self.rules, self.item, self.goal = query, moves, rules, item, goal
        self.rng, self.step = rng, max(1, pass_size // moves.size)
        self.quota = max(MIN_QUERIES, int(SET_WORK // moves.size))
        self.found, self.lowest = (
            Found(fewest=0 if goal.is_wrong else -1),
            (not goal.is_wrong, goal.margin),
        )
        self.table, self.effects = np.zeros((0, 3), int), np.zeros(0)
        self.sets, self.margins = np.zeros((0, 1), int), np.zeros(0)  # those of the current size

    def run(self, budget: int) -> Found:
        found = self.found
        for size in range(1, min(budget, self.moves.count) + 1):
            found.best.append(found.best[-1])
            found.queries.append(0)
            is_whole = self._singles() if size == 1 else self._larger(size)
            if self._has_won:
                break
            found.exhausted += is_whole and found.exhausted == size - 1
        if found.exhausted == self.moves.count:  # there is no larger set
            found.exhausted = budget
        return found

    @property
    def _has_won(self) -> bool:
        return self.goal.stops and self.found.fewest >= 0

    def _singles(self) -> bool:
        """Whether all were tried, or else a sample and then the pairs of its best nodes."""
        is_whole = bool(self.moves.count * self.moves.size <= EXACT_WORK)
        quota = max(MIN_QUERIES, int(SAMPLED_WORK / 2 // self.moves.size))
        self._extend(self.moves.all() if is_whole else self.moves.sample(quota, self.rng))
        if not (is_whole or self._has_won):
            by_harm = self.table[self.sets[self.margins.argsort(), 0], :2].ravel()
            nodes = np.array(list(dict.fromkeys(by_harm.tolist()))[: math.isqrt(quota)], int)
            known = set(map(tuple, self.table.tolist()))
            more = self.moves.additions_among(nodes)
            self._extend(more[[tuple(x) not in known for x in more.tolist()]][: 2 * quota])
        self.found.is_flat = len(self.sets) > 2 >= len(np.unique(self.margins))
        return is_whole

    def _extend(self, moves: np.ndarray) -> None:
        start, self.table = len(self.table), np.vstack([self.table, self.rng.permutation(moves)])
        self._try(np.arange(start, len(self.table))[:, None])

    def _larger(self, size: int) -> bool:
        """Try sets of that `size`, and say whether they were all that there are."""
        if size == 2:
            self._score_forbidden_singles()
        order = self.margins.argsort(kind="stable")
        parents, margins = self.sets[order], self.margins[order]
        self.sets, self.margins = np.zeros((0, size), int), np.zeros(0)
        if (count := math.comb(len(self.table), size)) <= 2 * self.quota:
            sets = np.array(list(combinations(range(len(self.table)), size)), int).reshape(
                count, size
            )
            self._try(sets[self.effects[sets].sum(1).argsort(kind="stable")])
            return True
        # First the sets that would be best if effects added up, and a few for when margins mislead.
        width = max(1, MAX_ESTIMATES // len(self.table))
        estimates = margins[:width, None] + self.effects
        places = estimates.argsort(axis=None, kind="stable")[: 16 * self.quota]
        parent, move = np.unravel_index(places, estimates.shape)
        self._try(np.column_stack([parents[parent], move]), self.quota // 3)
        self._try(self.rng.integers(len(self.table), size=(self.quota, size)), self.quota // 16)
        for parent in self._beam(parents):
            if self._has_won or (room := self.quota - len(self.sets)) <= 0:
                break
            self._try(self._children(parent), min(room, self.quota // 3))
        return False

    def _score_forbidden_singles(self) -> None:
        """Find each move's `effects`. One that is forbidden alone may be permitted with another."""
        forbidden = np.setdiff1d(np.arange(len(self.table)), self.sets)[:, None]
        margins = [self._ask(x)[1] for x in self._in_steps(forbidden)]
        self.sets, self.margins = (
            np.vstack([self.sets, forbidden]),
            np.hstack([self.margins, *margins]),
        )
        self.effects = (self.margins - self.goal.margin)[self.sets[:, 0].argsort()]

    def _beam(self, parents: np.ndarray) -> Iterator[np.ndarray]:
        """Smaller sets to extend, in turn: the best of the last size, and a part of this size's."""
        done: set[tuple[int, ...]] = set()
        for smaller in parents[:MIN_QUERIES]:
            best = self.sets[self.margins.argsort(kind="stable")[:MIN_QUERIES]]
            parts = (x for whole in best.tolist() for x in combinations(whole, len(whole) - 1))
            for parent in (
                tuple(smaller.tolist()),
                next((x for x in parts if x not in done), None),
            ):
                if parent is not None and parent not in done:
                    done.add(parent)
                    yield np.array(parent)

    def _children(self, parent: np.ndarray) -> np.ndarray:
        """With each further move: first those at its nodes, which interact, then by effect."""
        touches = np.isin(self.table[:, :2], self.table[parent, :2]).any(1)
        moves = np.lexsort([self.effects, ~touches])
        return np.column_stack([np.tile(parent, (len(moves), 1)), moves])

    def _try(self, sets: np.ndarray, limit: float = math.inf) -> None:
        """Score the first so many of the `sets` that are new and permitted, until one wins."""
        sets, limit = self._new(np.sort(sets, axis=1)), len(self.sets) + limit
        for some in self._in_steps(sets):
            if self._has_won or len(self.sets) >= limit:
                return
            changes = as_changes(self.item, self.table[some], np.ones(some.shape, bool))
            if len(some := some[self.rules.permit(*changes).numpy()]):
                self._record(some, *self._ask(some))

    def _new(self, sets: np.ndarray) -> np.ndarray:
        """In their order, without repeats and without those that change one pair or node twice."""
        sites = np.sort(self.table[sets, 0] * self.moves.nodes + self.table[sets, 1], axis=1)
        both = np.ascontiguousarray(np.vstack([self.sets, sets[(np.diff(sites) != 0).all(1)]]))
        firsts = np.unique(both.view(f"V{both.itemsize * both.shape[1]}"), return_index=True)[1]
        return both[np.sort(firsts[firsts >= len(self.sets)])]

    def _in_steps(self, sets: np.ndarray) -> Iterator[np.ndarray]:
        return (sets[start : start + self.step] for start in range(0, len(sets), self.step))

    def _ask(self, sets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each set, whether the answer is then wrong, and the label's margin."""
        outputs = self.query(self.table[sets])
        self.found.queries[-1] += len(sets)
        logits, label = as_logits(outputs).double().numpy(), self.goal.label
        margins = logits[:, label] - np.delete(logits, label, axis=1).max(1)
        return outputs.argmax(1).numpy() != label, margins

    def _record(self, sets: np.ndarray, is_wrong: np.ndarray, margins: np.ndarray) -> None:
        self.sets, self.margins = np.vstack([self.sets, sets]), np.hstack([self.margins, margins])
        worst, found = np.lexsort([margins, ~is_wrong])[0], self.found
        if is_wrong[worst] and found.fewest < 0:
            found.fewest = sets.shape[1]
        if (rank := (not is_wrong[worst], margins[worst])) < self.lowest:
            self.lowest, found.best[-1] = rank, self.table[sets[worst]].tolist()
