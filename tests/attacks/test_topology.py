import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from fgnn import Graph, models
from fgnn.attacks.modification.dice import DICE
from fgnn.attacks.modification.relaxed import RelaxedGraph
from fgnn.attacks.modification.topology import LOSSES, PGD, MinMax, sample_flips
from fgnn.attacks.target import Target
from fgnn.data.synthetic import generate
from fgnn.errors import SettingError
from fgnn.threats.edges import apply_flips


@pytest.mark.parametrize(("loss", "step"), [("cross_entropy", 200), ("margin", 0.1)])
@pytest.mark.parametrize("weighted", [False, True])
def test_ascent_matches_autograd_on_a_complete_weighted_graph(loss, step, weighted):
    dataset, model = generate(nodes=30), models.GCN(128, 4).eval()
    if weighted:
        clean = Graph.undirected(dataset.graph.x, dataset.graph.pairs, torch.randn(75).exp())
        dataset = replace(dataset, graph=clean)
    pairs, budget = torch.triu_indices(30, 30, 1), 5
    a = dataset.graph.adjacency.to_dense()[*pairs]

    def objective(graph):
        return LOSSES[loss][0](model.logits(graph), dataset.labels)

    relaxed, s = RelaxedGraph(dataset.graph, budget), torch.zeros_like(a)
    for _ in range(4):
        relaxed.ascend(objective, step)
        weights = (a + torch.where(a > 0, -a, a[a > 0].median()) * s.requires_grad_()).repeat(2)
        graph = Graph.from_edges(dataset.graph.x, torch.cat([pairs, pairs.flip(0)], 1), weights)
        s = (s + step * torch.autograd.grad(objective(graph), s)[0]).detach()
        low, high = 0, s.max()
        for _ in range(40):
            middle = (low + high) / 2
            low, high = (middle, high) if (s - middle).clamp(0, 1).sum() > budget else (low, middle)
        s = (s - high).clamp(0, 1)

    found, amounts = relaxed.flip_probabilities()
    torch.testing.assert_close(
        torch.zeros(30, 30).index_put(tuple(found), amounts)[*pairs], s, atol=1e-4, rtol=0
    )
    assert 0 < amounts.sum() < budget + 1e-3


@pytest.mark.parametrize("kind", [PGD, MinMax])
def test_only_min_max_lets_its_gcn_take_an_adam_step_before_each_ascent(kind, small):
    nodes, model = small.split.train, models.GCN(128, 4, dropout=0)
    twin, attack = copy.deepcopy(model), kind(0.05, iterations=3)
    attack.against(model, small.graph, nodes, small.labels)

    def loss(graph):
        return cross_entropy(twin.logits(graph, nodes), small.labels[nodes])

    relaxed, adam = RelaxedGraph(small.graph, 25), torch.optim.Adam(twin.parameters(), lr=0.01)
    for t in (1, 2, 3) if kind is MinMax else ():
        adam.zero_grad()
        loss(relaxed.graph).backward()
        adam.step()
        relaxed.ascend(loss, 200 / t**0.5)
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


def test_when_no_sample_fits_the_largest_amounts_are_taken():
    pairs = torch.tensor([[0, 0, 0, 0], [1, 2, 3, 4]])
    (flips,) = sample_flips(pairs, torch.tensor([0.99998, 1, 0.99997, 0.99999]), 2)
    assert flips.pairs[1].tolist() == [2, 4]


def test_dice_deletes_inside_and_connects_between_classes(small):
    flips = DICE(0.8)(Target.of(small, with_test_labels=True), np.random.default_rng(0))
    apply_flips(small.graph, flips, 400)
    deleted = small.graph.adjacency.to_dense()[*flips.pairs] == 1
    assert torch.equal(deleted, small.labels[flips.pairs[0]] == small.labels[flips.pairs[1]])
    assert len(deleted) == 400
    assert 160 < deleted.sum() < 240


def test_dice_spends_its_budget_when_edges_inside_classes_run_out():
    target = Target.of(generate(100, homophily=0.02), with_test_labels=True)
    assert DICE(0.5)(target, np.random.default_rng(0)).pairs.shape[1] == 125


def test_dice_refuses_a_budget_above_its_pairs(small):
    graph = Graph.undirected(torch.ones(3, 1), torch.tensor([[0, 0], [1, 2]]))
    with pytest.raises(SettingError, match="only 0 pairs"):
        DICE(1).resolve_settings(
            replace(Target.of(small), graph=graph, labels=torch.tensor([0, 1, 1]))
        )


def test_pgd_runs_as_evasion_and_hurts(fgnn):
    done = fgnn("run dataset.nodes=400 model=gcn protocol=evasion attack=pgd attack.rate=0.2")
    assert done.result["metrics"]["test_acc"] < done.result["metrics"]["clean_test_acc"] - 0.05
