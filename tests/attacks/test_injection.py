from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from torch.nn.functional import cosine_similarity, cross_entropy

from fgnn.attacks.injection import metagia
from fgnn.attacks.injection.homophily import neighbour_sums
from fgnn.attacks.injection.metagia import MetaGIA
from fgnn.attacks.injection.objective import EarlyStop, Objective
from fgnn.attacks.injection.pgd import PGDInjection
from fgnn.attacks.injection.tdgia import TDGIA, deal_by_class
from fgnn.attacks.run import run_attack
from fgnn.attacks.target import Target
from fgnn.data import inductive
from fgnn.data.synthetic import generate
from fgnn.errors import ThreatModelError
from fgnn.graph.features import feature_box
from fgnn.models import GCN
from fgnn.tasks.examples import examples_of
from fgnn.threats.injection import Injection, NodeInjection, inject
from fgnn.training.loop import predict, train
from fgnn.training.settings import Training
from fgnn.training.victim import Victim

SIZE = {"nodes": 10, "edges": 6, "knows_labels": False}


@pytest.fixture(scope="module")
def target(small):
    data = inductive.prepare(small)
    torch.manual_seed(0)
    model = GCN(128, 4, 64, 3)
    train(model, *examples_of(data.graph, data.split, data.labels, True), Training(40))
    return Target.of(data, victim=Victim(model))


def rng():
    return np.random.default_rng(0)


def dense_loss(target, adjacency, z):
    """L of a GCN in dense algebra, against its clean predictions."""
    model, nodes = target.victim.model, target.split.test
    looped = adjacency + torch.eye(len(adjacency))
    scale = looped.sum(1).rsqrt()
    x = torch.cat([target.graph.dense_x, z])
    for number, layer in enumerate(model.layers):
        x = x.relu() if number else x
        x = (scale[:, None] * looped * scale) @ (x @ layer.linear.weight) + layer.bias
    return cross_entropy(x[nodes], predict(model, target.graph)[nodes])


def test_a_pgd_step_follows_the_sign_of_the_dense_gradient(target):
    one, two = (PGDInjection(**SIZE, steps=steps)(target, rng()) for steps in (1, 2))
    z = one.features.clone().requires_grad_()
    loss = dense_loss(target, inject(target.graph, one).adjacency.to_dense(), z)
    expected = (z + 0.01 * torch.autograd.grad(loss, z)[0].sign()).clamp(
        *feature_box(target.graph.x)
    )
    torch.testing.assert_close(two.features, expected.detach())


@pytest.mark.parametrize("kind", [PGDInjection, TDGIA, MetaGIA])
def test_each_attack_spends_its_budget_within_its_limits_and_does_harm(kind, target):
    attacked = run_attack(kind(**SIZE, steps=60), target, 0)
    graph, model, nodes = attacked.graph, target.victim.model, target.split.test
    adjacency, (low, high) = graph.adjacency.to_dense(), feature_box(target.graph.x)
    assert torch.equal(adjacency[:200, :200], target.graph.adjacency.to_dense())
    assert torch.equal(graph.dense_x[:200], target.graph.dense_x)
    assert adjacency[200:].sum(1).tolist() == adjacency[200:, nodes].sum(1).tolist() == [6] * 10
    assert low <= graph.dense_x.min() <= graph.dense_x.max() <= high
    start = run_attack(kind(**SIZE, steps=1), target, 0).graph
    kept = [
        (predict(model, x)[nodes] == predict(model, target.graph)[nodes]).sum()
        for x in (graph, start)
    ]
    assert kept[0] < kept[1] - 5
    assert all(weight.requires_grad for weight in model.parameters())


def test_the_reference_limits_are_looser_in_the_two_known_ways(target):
    low, high = feature_box(target.graph.x)
    record = run_attack(TDGIA(**SIZE, steps=20, limits="reference"), target, 0).record
    assert -high <= record["feature_range"][0] < low
    record = run_attack(MetaGIA(**SIZE, steps=20, limits="reference"), target, 0).record
    assert record["most_edges"] > 6
    assert record["spent"] == 60


def test_tdgia_shrinks_its_batches_rather_than_lose_edges(target):
    attack = TDGIA(nodes=10, edges=len(target.split.test) - 1, steps=1, knows_labels=False)
    assert run_attack(attack, target, 0).record["spent"] == 10 * attack.edges


def test_tdgia_links_its_first_batch_to_the_most_vulnerable_targets(target):
    nodes, graph = target.split.test, target.graph
    with torch.no_grad():
        q = target.victim.model.eval().logits(graph, nodes).softmax(1).amax(1)
    d = graph.adjacency.to_dense().sum(1)[nodes] + 1
    weakest = nodes[((q + 2) * (0.9 / d + 0.1 / (6 * d).sqrt())).topk(12).indices]
    new, old = TDGIA(**SIZE, steps=1)(target, rng()).edges
    assert sorted(old[new < 2].tolist()) == sorted(weakest.tolist())


def test_dealing_always_pops_the_queue_of_which_least_has_gone():
    classes = rng().choice([0, 2, 5], 40, p=[0.6, 0.3, 0.1])
    gone, expected = dict.fromkeys((0, 2, 5), 0), []
    for _ in classes:
        expected.append(min(gone, key=lambda c: (gone[c] / (classes == c).sum(), c)))
        gone[expected[-1]] += 1
    order = deal_by_class(classes, rng())
    assert classes[order].tolist() == expected
    assert sorted(order) == list(range(40))


def test_metagia_moves_edges_along_the_dense_gradient(target):
    start, nodes = PGDInjection(**SIZE, steps=20)(target, rng()), target.split.test
    adjacency = inject(target.graph, start).adjacency.to_dense().requires_grad_()
    (gradient,) = torch.autograd.grad(dense_loss(target, adjacency, start.features), adjacency)
    gradient, linked = (gradient + gradient.t())[205:, nodes], adjacency[205:, nodes] > 0
    expected = metagia.restore_counts(metagia.flip_steepest(linked, gradient, 6), gradient, 6)
    with target.victim.frozen():
        moved = MetaGIA(**SIZE).rewire(
            Objective(target.victim, target.graph, nodes, rng()), start, 5
        )
    found = inject(target.graph, moved).adjacency.to_dense()
    assert not torch.equal(expected, linked)
    assert torch.equal(found[205:, nodes] > 0, expected)
    assert torch.equal(found[200:205], adjacency[200:205])


def test_flips_and_their_restoration_by_hand():
    gradient = torch.tensor([[5.0, -4, 1, 0.5], [-3, 2, -1, -2]])
    linked = torch.tensor([[0, 0, 1, 1], [1, 0, 0, 1]]).bool()
    flipped = metagia.flip_steepest(linked, gradient, 2)
    assert flipped.tolist() == [[1, 0, 1, 1], [0, 0, 0, 1]]
    assert metagia.restore_counts(flipped, gradient, 2).tolist() == [[1, 0, 1, 0], [0, 1, 0, 1]]


def test_the_early_stop_waits_201_steps_for_a_new_minimum():
    stop = EarlyStop()
    assert [stop(x) for x in [5] * 150 + [4] * 202].index(True) == 351


@pytest.mark.parametrize("kind", [PGDInjection, TDGIA])
def test_the_homophily_term_makes_injected_nodes_like_their_neighbours(kind, target):
    def similarity(weight):
        graph = run_attack(kind(**SIZE, steps=60, homophily=weight), target, 0).graph
        adjacency = graph.adjacency.to_dense()
        scale = adjacency.sum(1).clamp(min=1).rsqrt()
        sums = (scale[:, None] * adjacency * scale) @ graph.dense_x
        torch.testing.assert_close(neighbour_sums(graph), sums)
        return cosine_similarity(graph.dense_x, sums)[200:].mean()

    assert similarity(20) > similarity(0) + 0.2


FEATURES, EDGES = torch.zeros(2, 128), torch.tensor([[0, 0, 1], [3, 4, 3]])


@pytest.mark.parametrize(
    ("features", "edges", "message"),
    [
        (torch.zeros(3, 128), EDGES, "3 nodes of 2"),
        (torch.zeros(2, 5), EDGES, "must be"),
        (FEATURES - 0.01, EDGES, "outside"),
        (FEATURES * torch.nan, EDGES, "outside"),
        (FEATURES, EDGES.float(), "integers"),
        (FEATURES, [[0], [9]], "to a target"),
        (FEATURES, [[0], [201]], "to a target"),
        (FEATURES, [[-1], [3]], "to a target"),
        (FEATURES, [[0, 0], [3, 3]], "twice"),
        (FEATURES, [[0, 0, 0], [3, 4, 5]], "has 3 edges"),
        (FEATURES, [[0, 0, 0, 1, 1], [3, 4, 5, 3, 4]], "5 edges of 4"),
    ],
)
def test_the_check_refuses_each_breach(features, edges, message, small):
    limits = NodeInjection(2, 2, torch.tensor([3, 4, 5]), (0, 1))
    assert limits.apply(small.graph, Injection(FEATURES, EDGES)).num_nodes == 202
    with pytest.raises(ThreatModelError, match=message):
        limits.apply(small.graph, Injection(features, torch.as_tensor(edges)))


def test_an_attack_that_edits_the_original_graph_is_caught_and_not_kept(tmp_path):
    @dataclass(frozen=True, kw_only=True)
    class Vandal(PGDInjection):
        def __call__(self, target, rng):
            target.graph.x.values.mul_(0.5)
            return Injection(FEATURES, torch.empty(2, 0).long())

    with pytest.raises(ThreatModelError, match="in place"):
        run_attack(Vandal(nodes=2, edges=1), Target.of(generate(nodes=100)), 0)
    assert not list(tmp_path.rglob("*.npz"))


def test_no_test_label_reaches_the_attack_or_its_surrogate(small):
    data = inductive.prepare(small)
    shuffled = data.labels.index_put((data.split.test,), data.labels[data.split.test].flip(0))
    first, second = (Target.of(x) for x in (data, replace(data, labels=shuffled)))
    assert first.fingerprint == second.fingerprint
    assert (first.labels[data.split.test] == -1).all()
