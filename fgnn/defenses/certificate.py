"""The certificate of sparse randomised smoothing (Bojchevski et al., 2020, arXiv 2008.12952)."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import betaincinv, comb

from fgnn.defenses.noise import EdgeNoise

MAX_RADIUS = 100  # only noise that leaves next to nothing of the graph certifies more


@dataclass(frozen=True)
class Certificate:
    """Which changes of the edges cannot alter each node's smoothed prediction.

    Attributes:
        max_deletions: [nodes, additions]. Column r has the most deletions that are certified
            together with r additions, or −1 if r is too many. In column 0 that is an abstention.
    """

    max_deletions: np.ndarray

    @staticmethod
    def of_votes(
        votes: np.ndarray, classes: np.ndarray, noise: EdgeNoise, alpha: float, multiclass: bool
    ) -> "Certificate":
        """The certificates, each of which is wrong with a probability of at most `alpha`.

        Args:
            votes: [nodes, classes]: counts, on samples that did not choose the `classes`.
            classes: [nodes]: the predictions.
            noise: That of the samples.
            alpha: The level of the Clopper–Pearson bounds.
            multiclass: Whether a class must only beat the runner-up, or else keep half the votes.
                All classes are then bounded at once, each at `alpha` / classes.
        """
        is_chosen, total = classes[:, None] == np.arange(votes.shape[1]), votes.sum(1)
        if not multiclass:
            share = lower_bound(votes[is_chosen], total, alpha)
            return Certificate.of_bounds(share, 1 - share, noise)
        level, runner_up = alpha / votes.shape[1], np.where(is_chosen, 0, votes).max(1)
        share, rest = (lower_bound(x, total, level) for x in (votes[is_chosen], total - runner_up))
        return Certificate.of_bounds(share, 1 - rest, noise)

    @staticmethod
    def of_bounds(share: np.ndarray, rival: np.ndarray, noise: EdgeNoise) -> "Certificate":
        """From a lower bound on each prediction's `share`, and an upper one on any `rival`'s."""
        columns: list[np.ndarray] = []
        for additions in range(MAX_RADIUS + 1):
            most = np.full(len(share), -1)
            for deletions in range(MAX_RADIUS + 1):
                kept = worst_share(share, additions, deletions, noise)
                gained = 1 - worst_share(1 - rival, additions, deletions, noise)
                if not (holds := (kept > gained) & (most == deletions - 1)).any():
                    break
                most[holds] = deletions
            if columns and most.max() < 0:
                break
            columns.append(most)
        return Certificate(np.stack(columns, axis=1))

    def holds(self, additions: int, deletions: int) -> np.ndarray:
        """[nodes]: whose prediction survives any `additions` and `deletions`, or fewer."""
        if additions >= self.max_deletions.shape[1]:
            return np.zeros(len(self.max_deletions), bool)
        return self.max_deletions[:, additions] >= deletions

    def holds_for_flips(self, flips: np.ndarray | int) -> np.ndarray:
        """[nodes]: whose prediction survives any `flips` of either kind: one count, or [nodes]."""
        additions = np.arange(self.max_deletions.shape[1])
        least = (self.max_deletions + additions).min(1)  # an uncertified r gives r − 1
        return np.asarray((least >= flips) & (len(additions) > flips))


def lower_bound(successes: np.ndarray, trials: np.ndarray, alpha: float) -> np.ndarray:
    """The one-sided Clopper–Pearson bound on a share, which fails with probability `alpha`."""
    bound = betaincinv(np.maximum(successes, 1), trials - successes + 1, alpha)
    return np.where(successes > 0, bound, 0)


def worst_share(share: np.ndarray, additions: int, deletions: int, noise: EdgeNoise) -> np.ndarray:
    """ρ: the least share of the votes that a class can keep, if it has `share` on the clean graph.

    Let q count the changed pairs that the noise leaves unlike the clean graph. Its distributions
    from the clean and from the attacked graph are, with * for convolution,

        a = Bin(r_a, p₊) * Bin(r_d, p₋),    b = Bin(r_a, 1 − p₋) * Bin(r_d, 1 − p₊).

    The worst model spends its share on the q of highest a_q/b_q (Neyman and Pearson).
    """
    a = np.convolve(_binomial(additions, noise.p_add), _binomial(deletions, noise.p_delete))
    b = np.convolve(_binomial(additions, 1 - noise.p_delete), _binomial(deletions, 1 - noise.p_add))
    a, b = a[a > 0], b[a > 0]
    with np.errstate(over="ignore"):
        order = np.argsort(b / a)
    return np.asarray(np.interp(share, np.r_[0, a[order].cumsum()], np.r_[0, b[order].cumsum()]))


@lru_cache(1024)
def _binomial(trials: int, p: float) -> np.ndarray:
    k = np.arange(trials + 1)
    return np.asarray(comb(trials, k) * float(p) ** k * (1.0 - p) ** (trials - k))
