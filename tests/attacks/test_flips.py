from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from fgnn import Graph
from fgnn.attacks.modification.metattack import Metattack
from fgnn.attacks.modification.random import RandomFlips
from fgnn.attacks.target import Target
from fgnn.data import published, sources
from fgnn.data.dataset import UNLABELLED
from fgnn.data.synthetic import generate
from fgnn.errors import ThreatModelError
from fgnn.threats.edges import Flips, apply_flips


def test_flips_add_and_delete_in_both_directions():
    graph = Graph.undirected(torch.ones(3, 1), torch.tensor([[0, 1], [1, 2]]))
    attacked = apply_flips(graph, Flips(torch.tensor([[1, 0], [0, 2]])), 2)
    assert attacked.adjacency.to_dense().tolist() == [[0, 0, 1], [0, 0, 1], [1, 1, 0]]


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([[1], [1]], "self-loop"),
        ([[0, 1], [1, 0]], "twice"),
        ([[0, 0, 0], [1, 2, 3]], "3 flips of a budget of 2"),
        ([[0], [200]], "outside"),
        ([0, 1], "integers"),
    ],
)
def test_the_threat_model_is_checked_outside_the_attack(pairs, message, small):
    with pytest.raises(ThreatModelError, match=message):
        apply_flips(small.graph, Flips(torch.tensor(pairs)), 2)


def test_budget_is_the_floor_of_the_typed_rate():
    graph = generate(nodes=100, edges=100).graph
    assert [RandomFlips(x).budget(graph) for x in (0, 0.009, 0.29, 0.295, 1)] == [0, 0, 29, 29, 100]


def test_random_flips_can_reach_every_pair(small):
    complete = Graph.undirected(torch.ones(6, 1), torch.triu_indices(6, 6, 1))
    flips = RandomFlips(1)(replace(Target.of(small), graph=complete), np.random.default_rng(0))
    assert apply_flips(complete, flips, 15).pairs.numel() == 0


def test_an_attacker_sees_no_test_label(small):
    labels = Target.of(small).labels
    assert (labels[small.split.test] == UNLABELLED).all()
    assert torch.equal(labels[small.split.train], small.labels[small.split.train])


@pytest.mark.real_data
@pytest.mark.parametrize("name", sorted(sources.catalogue().keys() - {"computers"}))
def test_published_attacks_spend_their_budget_and_give_the_stored_graph(name):
    target = Target.of(published.load(name))
    for rate in sources.PUBLISHED_RATES:
        attack = Metattack(rate, "published")
        flips, budget = attack(target, None), attack.budget(target.graph)
        stored = sp.load_npz(sources.fetch(sources.metattack_file(name, rate))).tocsr()
        stored.sort_indices()
        attacked = apply_flips(target.graph, flips, budget)
        assert flips.pairs.shape[1] == budget
        assert np.array_equal(attacked.edge_index.flip(0), stored.nonzero())
