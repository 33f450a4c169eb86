"""Hash and vote, and its certificate."""

from itertools import product

import pytest
import torch
from torch_geometric.data import Data

import fgnn
from fgnn.attacks import WorstCase
from fgnn.defenses import Defense, HashVote, Jaccard
from fgnn.errors import NotApplicableError
from fgnn.evaluation import graphs as judging
from fgnn.models.voting import bucket_of, radii, shares
from tests.graphs.helpers import BondNet, fewest_flips, logits_for

BUCKETS = 5


@pytest.fixture(scope="module")
def voting(molecules):
    return fgnn.train(BondNet, molecules, epochs=15, defense=HashVote(BUCKETS))


def test_the_answer_is_the_majority_of_the_buckets(voting, few):
    for graph, output in zip(few, logits_for(voting, few), strict=True):
        buckets = bucket_of(graph.edge_index, BUCKETS)
        parts = [
            Data(x=graph.x, edge_index=graph.edge_index[:, x], edge_attr=graph.edge_attr[x])
            for x in (buckets == bucket for bucket in range(BUCKETS))
        ]
        votes = logits_for(voting.model.module, parts).argmax(1).bincount(minlength=2)
        assert (BUCKETS * output).round().tolist() == votes.tolist()
        assert output.argmax() == votes.argmax()


def test_an_exhaustive_search_breaks_no_certificate_and_the_attack_matches_it(voting, few):
    result = fgnn.attack(voting, few, WorstCase(flips=2))
    rows, expected = result.graphs, [fewest_flips(voting, x, 2) for x in few]
    assert rows.fewest_flips.fillna(-1).tolist() == expected
    certified = rows.certified_flips.fillna(-1)
    assert all(x < 0 or x > radius for x, radius in zip(expected, certified, strict=True))
    assert max(expected) > 0
    assert 0 < result.certified_accuracy == (certified >= 2).mean() <= result.accuracy


def test_the_radius_is_the_most_votes_that_can_move_and_ties_go_to_the_lower_class():
    tallies = [x for x in product(range(7), repeat=3) if sum(x) == 6]
    for votes in tallies:
        winner = votes.index(max(votes))
        moved = (
            sum(max(0, a - b) for a, b in zip(votes, other, strict=True))
            for other in tallies
            if other.index(max(other)) != winner
        )
        assert radii(torch.tensor([votes])).item() == min(moved) - 1
        assert shares(torch.tensor([votes, (0.0, 0.0, 6.0)]), 6).argmax() == winner


def test_the_buckets_are_even_and_the_same_for_both_directions():
    pairs = torch.triu_indices(60, 60, 1)
    buckets = bucket_of(pairs, 30)
    assert buckets.equal(bucket_of(pairs.flip(0), 30))
    assert 35 < buckets.bincount().min() <= buckets.bincount().max() < 85  # 59 ± 8 at random
    chain = bucket_of(torch.stack([torch.arange(30), torch.arange(1, 31)]), 30)
    assert len(chain.unique()) > 15


def test_a_wrong_certificate_is_caught_by_the_attack(voting, few, monkeypatch):
    monkeypatch.setattr(judging, "radii", lambda votes: radii(votes) + 2)
    with pytest.warns(UserWarning, match="nothing is certified"):
        assert fgnn.attack(voting, few, WorstCase(flips=2)).certified_accuracy is None


def test_changed_kinds_are_not_certified(voting, few):
    with pytest.warns(UserWarning, match="flipped edges alone"):
        result = fgnn.attack(voting, few, WorstCase(flips=1, changes="both"))
    assert result.certified_accuracy is None


class Thinning(Defense):
    def transform(self, graph):
        return graph.with_adjacency(graph.adjacency.keep(graph.edge_index.sum(0) % 2 == 0))


@pytest.mark.parametrize(
    ("defense", "message"),
    [
        ([Thinning(), HashVote()], "would not hold"),
        ([HashVote(), HashVote()], "would not hold"),
        (Jaccard(), "defends the nodes"),
    ],
)
def test_what_would_void_the_certificate_is_refused(defense, message, molecules):
    with pytest.raises(NotApplicableError, match=message):
        fgnn.train(BondNet, molecules, defense=defense)
