"""Which flips Metattack may make, as a function of the two nodes' degrees."""

from dataclasses import dataclass

import numpy as np

MIN_DEGREE = 2  # of the power law's tail
CUTOFF = 0.004


@dataclass(frozen=True)
class Constraints:
    """What keeps the attack unnoticeable.

    Attributes:
        clean_degrees: [nodes], before the attack.
        singletons: Whether a deletion must leave both its nodes an edge.
        degree_test: Whether the degrees must seem to follow the clean graph's power law.
    """

    clean_degrees: np.ndarray
    singletons: bool
    degree_test: bool

    def allow(
        self, degrees: np.ndarray, first: np.ndarray, second: np.ndarray, change: int
    ) -> np.ndarray:
        """Return whether each pair of nodes may gain or lose an edge.

        Args:
            degrees: The degrees of all nodes now, [nodes].
            first: The degrees of the pairs' first nodes.
            second: The degrees of their second nodes. It broadcasts with `first`.
            change: +1 for an addition, and −1 for a deletion.
        """
        allowed = np.ones(np.broadcast(first, second).shape, bool)
        if self.singletons and change < 0:
            allowed &= (first > 1) & (second > 1)
        if self.degree_test:
            clean = _tail(self.clean_degrees).sum(0)
            moves = [_tail(d + change) - _tail(d) for d in (first, second)]
            new = _tail(degrees).sum(0) + moves[0] + moves[1]
            allowed &= _passes(clean, new)
        return allowed

    def admit(
        self, degrees: np.ndarray, node: int, ranked: np.ndarray, changes: np.ndarray, count: int
    ) -> list[int]:
        """Some partners for flips with `node`: each is the best that is allowed after the others.

        Args:
            degrees: The degrees of all nodes now, [nodes].
            node: One end of all the flips.
            ranked: Distinct other ends, the best first.
            changes: For each, +1 for an addition, and −1 for a deletion.
            count: The most that are wanted.
        """
        # Flips of one sign at one degree are allowed together, so each such kind is a queue.
        _, heads, kinds = np.unique(2 * degrees[ranked] + (changes > 0), True, True)
        queues = [iter(np.flatnonzero(kinds == kind)[1:].tolist()) for kind in range(len(heads))]
        degree, change = degrees[ranked[heads]], changes[heads]
        moves = _tail(degree + change) - _tail(degree)
        clean, tail, own = _tail(self.clean_degrees).sum(0), _tail(degrees).sum(0), degrees[node]
        admitted: list[int] = []
        while len(admitted) < count:
            tails, allowed = tail + moves + _tail(own + change) - _tail(own), heads < len(ranked)
            if self.singletons:
                allowed &= np.minimum(own, degree) + change > 0
            if self.degree_test:
                allowed &= _passes(clean, tails)
            if not allowed.any():
                break
            best = np.where(allowed, heads, len(ranked)).argmin()
            admitted.append(int(ranked[heads[best]]))
            tail, own, heads[best] = (
                tails[best],
                own + change[best],
                next(queues[best], len(ranked)),
            )
        return admitted


def _passes(clean: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The likelihood ratio test of whether two tails follow one power law."""
    ratio = 2 * (_likelihood(clean) + _likelihood(new) - _likelihood(clean + new))
    return np.asarray(ratio < CUTOFF)


def _tail(degrees: np.ndarray) -> np.ndarray:
    """[..., 2]: what each degree adds to the tail's count q and to its sum S of logarithms."""
    return np.stack([degrees >= MIN_DEGREE, np.log(np.maximum(degrees, 1))], axis=-1)


def _likelihood(tail: np.ndarray) -> np.ndarray:
    """ℓ = q ln a + q·a ln 2 − (a + 1)S, at the estimate a = 1 + q / (S − q ln 1.5)."""
    q, s = tail[..., 0], tail[..., 1]
    a = 1 + q / np.where(q > 0, s - q * np.log(MIN_DEGREE - 0.5), 1)
    return np.asarray(q * np.log(a) + q * a * np.log(MIN_DEGREE) - (a + 1) * s)
