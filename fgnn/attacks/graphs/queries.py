"""The victim's answers for many changed copies of one graph."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from fgnn.graph import Graphs
from fgnn.models.voting import Voting, ballots, bucket_of, in_bucket, shares, voting_part
from fgnn.threats.graphs import Rules
from fgnn.training.victim import Victim

RANDOM_DRAWS = range(1, 5)  # of a victim that answers at random: none of those that are scored

# Sets of changes [copies, changes, 3] → the outputs [copies, classes].
Query = Callable[[np.ndarray], Tensor]


def query_for(victim: Victim, rules: Rules, item: int, is_random: bool, flips_only: bool) -> Query:
    """For the graph `item`, by passes of the victim as it is deployed."""
    if (voting := voting_part(victim.model)) and flips_only and not is_random:
        return BucketQuery(voting, rules, item)

    def query(sets: np.ndarray) -> Tensor:
        graphs = _copies(rules, item, sets, np.ones(sets.shape[:2], bool))
        draws = RANDOM_DRAWS if is_random else [0]
        return torch.stack([victim.outputs(graphs, draw) for draw in draws]).mean(0)

    return query


class BucketQuery:
    """For a `Voting` model: only the buckets that a set of flips changes are asked, and once."""

    def __init__(self, voting: Voting, rules: Rules, item: int) -> None:
        self.voter, self.buckets = Victim(voting.model), voting.buckets
        self.rules, self.item = rules, item
        none = np.zeros((self.buckets, 0, 3), int)
        self.clean = self._ballots(none, np.zeros((self.buckets, 0), bool), np.arange(self.buckets))
        self._known: dict[bytes, int] = {}  # a bucket's flips → their row of `_gains`
        self._gains = torch.zeros_like(self.clean[:1])

    def __call__(self, sets: np.ndarray) -> Tensor:
        buckets = bucket_of(torch.from_numpy(sets[..., :2]).movedim(-1, 0), self.buckets).numpy()
        together = buckets[:, :, None] == buckets[:, None, :]
        # The first flip in each bucket stands for all that the set has there.
        copy, flip = np.nonzero(together.argmax(2) == np.arange(sets.shape[1]))
        groups = sets[copy], together[copy, flip], buckets[copy, flip]
        keys = _keys(*groups[:2])
        if new := {key: place for place, key in enumerate(keys) if key not in self._known}:
            asked = [x[list(new.values())] for x in groups]
            self._known |= {key: row for row, key in enumerate(new, len(self._gains))}
            self._gains = torch.cat([self._gains, self._ballots(*asked) - self.clean[asked[2]]])
        gains = self._gains[[self._known[key] for key in keys]]
        totals = (
            self.clean.sum(0).repeat(len(sets), 1, 1).index_add(0, torch.from_numpy(copy), gains)
        )
        return shares(totals, self.buckets)

    def _ballots(self, sets: np.ndarray, is_made: np.ndarray, buckets: np.ndarray) -> Tensor:
        graphs = _copies(self.rules, self.item, sets, is_made)
        return ballots(
            self.voter.outputs(in_bucket(graphs, torch.from_numpy(buckets), self.buckets))
        )


def _keys(sets: np.ndarray, is_made: np.ndarray) -> list[bytes]:
    """Equal for equal changes that are made, whatever their order and the size of their set."""
    codes = (sets[..., 0] << 36 | sets[..., 1] << 8 | sets[..., 2] + 1) * is_made
    falling = np.ascontiguousarray(np.sort(codes, axis=1)[:, ::-1])
    keys: list[bytes] = falling.view(f"S{8 * sets.shape[1]}")[:, 0].tolist()  # without end zeros
    return keys


def as_changes(item: int, sets: np.ndarray, is_made: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
    """The arguments of `Rules.changed`, for those of the `sets`' changes that are made."""
    owners = torch.from_numpy(np.nonzero(is_made)[0])
    return torch.full((len(sets),), item), owners, torch.from_numpy(sets[is_made])


def _copies(rules: Rules, item: int, sets: np.ndarray, is_made: np.ndarray) -> Graphs:
    return rules.changed(*as_changes(item, sets, is_made))
