"""The attacks and SVD on what users' graphs have, and the published ones do not."""

import numpy as np
import pytest
import torch

from fgnn import Graph
from fgnn.attacks.modification import metattack
from fgnn.attacks.modification.deeprobust import METHODS, DeepRobustAttack
from fgnn.attacks.modification.dice import DICE
from fgnn.attacks.modification.meta.constraints import Constraints
from fgnn.attacks.modification.meta.gradient import MetaGradient
from fgnn.attacks.modification.meta.search import best_flips
from fgnn.attacks.modification.random import RandomFlips
from fgnn.attacks.modification.topology import PGD, MinMax
from fgnn.attacks.target import Target
from fgnn.data.dataset import UNLABELLED, Dataset
from fgnn.data.matrices import to_scipy
from fgnn.data.splits import stratified_split
from fgnn.data.synthetic import generate
from fgnn.defenses import SVD
from fgnn.errors import NotApplicableError
from fgnn.graph.pairs import no_pairs
from fgnn.threats.edges import apply_flips

BASE = generate(nodes=40, edges=80, features=12, classes=2)
OWN = [
    metattack.Metattack(0.05, inner_steps=5, degree_constraint=False),
    PGD(0.2, iterations=5),
    MinMax(0.2, iterations=5),
    DICE(0.2),
    RandomFlips(0.2),
]


def awkward(x=None, weighted=True, unlabelled=True):
    """Nodes 0 to 2 are isolated, and every fourth is unlabelled."""
    pairs = BASE.graph.pairs[:, (BASE.graph.pairs > 2).all(0)]
    weights = torch.randn(pairs.shape[1]).exp() if weighted else None
    labels = BASE.labels.masked_fill((torch.arange(40) % 4 == 0) & unlabelled, UNLABELLED)
    graph = Graph.undirected(torch.randn(40, 6) if x is None else x, pairs, weights)
    return Dataset(graph, labels, stratified_split(labels, 0))


def flips_of(attack, dataset):
    target = Target.of(dataset, attack.sees_test_labels())
    attack.resolve_settings(target)
    return attack(target, np.random.default_rng(0))


def assert_only_flips_differ(attack, dataset):
    flips, clean = flips_of(attack, dataset), dataset.graph.adjacency.to_dense()
    attacked = apply_flips(dataset.graph, flips, attack.budget(dataset.graph))
    median = clean[clean > 0].median()
    for i, j in flips.pairs.T:
        clean[i, j] = clean[j, i] = 0 if clean[i, j] else median
    assert flips.pairs.shape[1] > 0
    assert torch.equal(attacked.adjacency.to_dense(), clean)


@pytest.mark.parametrize("attack", OWN, ids=lambda attack: type(attack).__name__)
@pytest.mark.parametrize("x", [None, torch.eye(40).to_sparse()], ids=["dense", "identity"])
@pytest.mark.usefixtures("brief_surrogates")
def test_own_attacks_take_them_all(attack, x):
    assert_only_flips_differ(attack, awkward(x))


def test_a_split_leaves_unlabelled_nodes_out():
    dataset = awkward()
    nodes = torch.cat(list(vars(dataset.split).values()))
    assert sorted(nodes.tolist()) == [node for node in range(40) if node % 4]


def test_dice_leaves_unlabelled_nodes_alone():
    dataset = awkward()
    pairs = flips_of(DICE(1), dataset).pairs
    first, second = labels = dataset.labels[pairs]
    assert pairs.shape == dataset.graph.pairs.shape
    assert UNLABELLED not in labels
    assert torch.equal(dataset.graph.adjacency.to_dense()[*pairs] > 0, first == second)


def test_metattack_differentiates_the_weighted_graph(monkeypatch):
    dataset, seen, real = awkward(), [], metattack.meta_gradient
    monkeypatch.setattr(metattack, "meta_gradient", lambda *x: seen.append(x[0]) or real(*x))
    flips_of(OWN[0], dataset)
    changed = [(x.adjacency.to_dense() != dataset.graph.adjacency.to_dense()).sum() for x in seen]
    assert changed == [0, 2, 4]


def test_metattack_scores_a_deletion_by_the_weight_that_it_removes():
    graph = Graph.undirected(torch.eye(4), torch.tensor([[0, 2], [1, 3]]), torch.tensor([1.0, 5]))
    g, zero = torch.zeros(4, 4), torch.zeros(4, 1)
    g[0, 1], g[2, 3], g[0, 2] = -2, -1, 3
    gradient = MetaGradient(g + g.T, torch.eye(4), to_scipy(zero), zero)
    found = best_flips(gradient, graph, no_pairs(), Constraints(np.ones(4), False, False), 3)
    assert found.T.tolist() == [[2, 3], [0, 2], [0, 1]]


def test_metattack_takes_features_with_a_large_offset():
    assert_only_flips_differ(OWN[0], awkward(torch.randn(40, 6) + 50))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.usefixtures("brief_deeprobust")
def test_deeprobust_takes_all_but_weights_and_its_dice_needs_every_label(method):
    attack = DeepRobustAttack(0.02 if method.startswith("Meta") else 0.2, method)
    with pytest.raises(NotApplicableError, match="weights=ignore"):
        flips_of(attack, awkward())
    if method == "DICE":
        with pytest.raises(NotApplicableError, match="unlabelled"):
            flips_of(attack, awkward(weighted=False))
    assert_only_flips_differ(attack, awkward(weighted=False, unlabelled=method != "DICE"))


def test_svd_of_full_rank_keeps_the_weights():
    graph = awkward().graph
    assert graph.adjacency.values.max() > 2
    torch.testing.assert_close(SVD(40)(graph).adjacency.values, graph.adjacency.values)


def test_svd_truncates_the_weighted_matrix():
    graph = awkward().graph
    u, s, v = torch.linalg.svd(graph.adjacency.to_dense().double())
    expected = (u[:, :6] * s[:6] @ v[:6]).float()
    torch.testing.assert_close(SVD(6)(graph).operator @ torch.eye(40), expected)
