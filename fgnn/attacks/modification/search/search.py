"""Simulated annealing on whole flips, in which each query tries many moves at once."""

import math

import numpy as np
import torch
from torch import Tensor

from fgnn.attacks.modification.search import moves as loops
from fgnn.attacks.modification.search import proposals
from fgnn.attacks.modification.search.moves import Stakes
from fgnn.attacks.modification.search.probes import Prober, State
from fgnn.attacks.modification.search.proposals import KINDS, View
from fgnn.console import progress

QUERIES = 5, 12  # in a round, beside the one that scores its outcome. A small graph has the most
NODES_PER_MOVE = 16  # in a query
# Each from the first round to the last.
APART = 0.15, 0.08  # as for `moves.plan`
TEMPERATURE = 0.07, 0.01  # in lost nodes
HOPE = 0.9, 0.6  # as in `Stakes`
REMOVALS = 0.15  # their share of the moves
DRAWN = 5  # a proposal is the best guess among so many
FILLING = 0.1  # the share of the rounds over which the budget is filled
PATIENCE = 15  # the rounds after which it gives up on a whole set that none has beaten
LEAST_SHARE, MEMORY = 0.3, 0.95  # of an even share, which each kind of move keeps; of its record
PRUNED = 0.08  # the share of the flips that one round of the ranking takes away


class Search:
    """Looks for `budget` flips that lower the task's score.

    In a round, some queries each try many additions, removals and rewirings on the present graph.
    The moves that gain are made, and with some luck those that lose a little.
    """

    def __init__(self, prober: Prober, budget: int, rng: np.random.Generator) -> None:
        self.prober, self.candidates, self.budget, self.rng = prober, prober.candidates, budget, rng
        nodes, room = prober.clean.nodes, self.candidates.room
        self._room = np.full(nodes, budget) if room is None else room.cpu().numpy()
        controlled = self.candidates.controlled
        self._controlled = np.empty(0, np.int64) if controlled is None else controlled.cpu().numpy()
        self._size = max(2, min(nodes // NODES_PER_MOVE, max(80, budget)))
        self._queries = int(np.clip(5000 // nodes, *QUERIES))
        self._tries, self._wins = np.ones(len(KINDS)), np.full(len(KINDS), 0.1)

    def run(self, start: Tensor, rounds: int, cooled: float = 0.0) -> Tensor:
        """The best flips [2, flips] within so many `rounds` from `start`, the most useful first.

        It begins where that share of the cooling is over. A hot search first undoes its start.
        """
        self.prober.redraw(int(self.rng.integers(2**62)))
        best = state = self.prober.state(start.cpu().numpy())
        messages, to_beat = state.logits.copy(), state.score
        is_whole = start.shape[1] == self.budget
        with progress("Annealing", rounds) as advance:
            for done in range(rounds):
                vacant = self.budget - state.flips.shape[1]
                filled = math.ceil(vacant / max(1, FILLING * rounds - done))
                time = cooled + (1 - cooled) * done / max(1, rounds - 1)
                flips = self._round(state, messages, filled, time)
                self.prober.redraw(int(self.rng.integers(2**62)))  # or the flips would fit one draw
                state = self.prober.state(flips)
                is_better = state.score <= best.score or self.prober.is_random  # then by luck
                best = state if is_better else best
                advance(done + 1, f"round {done + 1} of {rounds}, leaving {best.score:.1%}")
                if is_whole and done == PATIENCE and state.score > to_beat == best.score:
                    return start.cpu()  # as where a flip acts on the whole graph
                if best.score == 0:
                    break
        return torch.from_numpy(self._ranked(best))

    def _ranked(self, state: State) -> np.ndarray:
        """Its flips in an order whose beginnings are good too: the least useful are taken away."""
        taken: list[np.ndarray] = []
        enough = self.budget // 4  # the ladder has smaller budgets of its own
        while True:
            moves = _removals(self.rng.permutation(state.flips.shape[1]))
            gains = self._gains(state, self.prober.stakes(state, HOPE[1]), moves, APART[1])
            made = self._accepted(state, moves, gains, -math.ceil(PRUNED * len(moves)), APART[1])
            order = np.argsort(gains, kind="stable")
            if len(moves) <= max(1, enough) or not made.any():
                return np.concatenate([state.flips[:, moves[order, 0]], *taken[::-1]], axis=1)
            taken.append(state.flips[:, moves[order[made[order]], 0]])
            state = self.prober.state(state.flips[:, moves[~made, 0]])

    def _round(self, state: State, messages: np.ndarray, vacant: int, time: float) -> np.ndarray:
        """The flips after one round, at that `time` from 0 to 1."""
        apart, temperature, hope = (a * (b / a) ** time for a, b in (APART, TEMPERATURE, HOPE))
        stakes = self.prober.stakes(state, hope)
        view = self._view(state, stakes, messages)
        moves, kinds = self._moves(state, stakes, view)
        gains = self._gains(state, stakes, moves, apart, view)
        lucky = gains + temperature * self.rng.exponential(size=len(gains))
        made = self._accepted(state, moves, lucky, vacant, apart)
        is_new = (kinds >= 0) & np.isfinite(gains)
        self._tries = MEMORY * self._tries + np.bincount(kinds[is_new], minlength=len(KINDS))
        wins = kinds[is_new & made & (gains > 0)]
        self._wins = MEMORY * self._wins + np.bincount(wins, minlength=len(KINDS))
        undone, new = moves[made, 0], moves[made & (moves[:, 1] >= 0), 1:]
        return np.concatenate([np.delete(state.flips, undone[undone >= 0], 1), new.T], axis=1)

    def _view(self, state: State, stakes: Stakes, messages: np.ndarray) -> View:
        nodes, degrees = self.prober.nodes, np.diff(state.links[0])
        taken = loops.values(stakes._replace(hope=0.0), state.attacked)
        # What a node would give up for a step of the usual size, which its degree shortens.
        hoped = (
            loops.values(stakes._replace(hope=1.0, unit=4 * stakes.unit), state.attacked) - taken
        )
        ease = hoped / (degrees[nodes] + 2.0) ** self.rng.uniform(0, 0.3)
        order = np.argsort(-ease * self.rng.uniform(0.99, 1, len(ease)))
        window = max(100, 2 * self.budget)
        ranks = self.rng.exponential(window, 4 * self._queries * self._size).astype(int)
        weak = nodes[order[ranks % max(1, np.count_nonzero(ease))]]
        signs, values = (
            np.where(state.edges.has(state.flips), 1, -1),
            loops.values(stakes, state.attacked),
        )
        known = state.flips, signs, state.logits, values, weak, self.prober.alike, self._controlled
        return View(*state.links, *known, messages)

    def _moves(self, state: State, stakes: Stakes, view: View) -> tuple[np.ndarray, np.ndarray]:
        """Moves [moves, 3] in random order, and each one's kind, which for a removal is −1."""
        count, rates = 4 * self._queries * self._size // 3, self._wins / self._tries
        shares = rates / (rates.mean() or 1) + LEAST_SHARE
        kinds = np.repeat(np.arange(len(KINDS)), self.rng.multinomial(count, shares / shares.sum()))
        kinds = np.repeat(kinds, DRAWN)
        moves, guesses = proposals.propose(view, stakes, kinds, int(self.rng.integers(2**32)))
        best = guesses.reshape(-1, DRAWN).argmax(1) + DRAWN * np.arange(count)
        moves, kinds = moves[best], kinds[best]
        pairs = self.candidates.either_way(
            torch.from_numpy(moves[:, 1:].T).to(self.candidates.device)
        )
        is_allowed = self.candidates.allows(pairs).cpu().numpy()
        moves[:, 1:] = pairs.cpu().numpy().T
        is_new = state.edges.has(moves[:, 1:].T) == self.prober.clean.has(moves[:, 1:].T)
        undone = self.rng.permutation(state.flips.shape[1])[: int(REMOVALS * count)]
        moves = np.concatenate([moves[is_allowed & is_new], _removals(undone)])
        kinds = np.concatenate([kinds[is_allowed & is_new], np.full(len(undone), -1)])
        order = self.rng.permutation(len(moves))
        return moves[order], kinds[order]

    def _gains(
        self,
        state: State,
        stakes: Stakes,
        moves: np.ndarray,
        apart: float,
        view: View | None = None,
    ) -> np.ndarray:
        """[moves]: what each gains, or −∞ if no query had room for it. The `view` learns."""
        ends = _ends(state, moves)
        plan = loops.plan(*state.links, ends, self._queries, self._size, apart)
        used = np.unique(plan.queries[plan.queries >= 0])
        tried = [ends[plan.queries == query].reshape(-1, 2) for query in used]
        answers = self.prober.after(state, [pairs[pairs[:, 0] >= 0].T for pairs in tried])
        before, gains = loops.values(stakes, state.attacked), np.where(plan.queries < 0, -np.inf, 0)
        for query, logits in zip(used, answers, strict=True):
            loops.credit(stakes, before, logits, plan.owners[query], gains)
            if view is not None:
                added = moves[(plan.queries == query) & (moves[:, 0] < 0), 1:].T
                added = np.ascontiguousarray(added[:, ~state.edges.has(added)])
                proposals.learn(view, stakes.places, added, logits)
        return gains

    def _accepted(
        self, state: State, moves: np.ndarray, gains: np.ndarray, vacant: int, apart: float
    ) -> np.ndarray:
        room = self._room - np.bincount(state.flips.ravel(), minlength=len(self._room))
        return loops.accept(*state.links, moves, _ends(state, moves), gains, room, vacant, apart)


def _removals(places: np.ndarray) -> np.ndarray:
    return np.stack([places, *np.full((2, len(places)), -1)], axis=1)


def _ends(state: State, moves: np.ndarray) -> np.ndarray:
    """[moves, 4]: the ends of the flip that each undoes, and of the one that it makes, or −1."""
    flips = np.concatenate([state.flips.T, [[-1, -1]]])
    return np.concatenate([flips[moves[:, 0]], moves[:, 1:]], axis=1)
