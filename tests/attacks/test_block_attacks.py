import numpy as np
import pytest
import torch
from scipy.optimize import minimize

from fgnn.attacks import GRBCD, LRBCD, PGD, PRBCD, FeatureAttack, Metattack, PGDInjection
from fgnn.attacks.losses import MarginLoss
from fgnn.attacks.modification.block import EMPTY, Block, project
from fgnn.attacks.modification.local import affordable
from fgnn.attacks.modification.objective import Objective, Trace
from fgnn.attacks.modification.random import RandomFlips
from fgnn.attacks.run import run_attack
from fgnn.attacks.target import Target
from fgnn.data.synthetic import generate
from fgnn.defenses import SVD
from fgnn.graph import Graph
from fgnn.models import GCN
from fgnn.tasks.examples import examples_of
from fgnn.training.loop import predict, train
from fgnn.training.settings import Training
from fgnn.training.victim import Victim

QUICK = {"block_size": 2000, "iterations": 15, "white_box": True}


@pytest.fixture(scope="module")
def hard():
    """A graph on which the model errs, so that labels and predictions differ."""
    data = generate(nodes=300)
    torch.manual_seed(0)
    wrong = data.split.test[::4]
    labels = data.labels.index_put((wrong,), (data.labels[wrong] + 1) % 4)
    data = type(data)(data.graph, labels, data.split)
    model = GCN(128, 4)
    train(model, *examples_of(data.graph, data.split, data.labels), Training(30))
    return data, model


def attacked(attack, data, model):
    victim = Victim(model) if attack.sees_victim() else None
    return run_attack(attack, Target.of(data, attack.sees_test_labels(), victim), 0)


def accuracy(attack, data, model):
    predicted = predict(model, attacked(attack, data, model).graph)
    return float((predicted == data.labels)[data.split.test].float().mean())


def test_the_projection_is_the_nearest_point_within_the_budget():
    values = 2 * torch.rand(12) - 0.3
    nearest = minimize(
        lambda p: ((p - values.numpy()) ** 2).sum(),
        np.zeros(12),
        bounds=[(0, 1)] * 12,
        constraints={"type": "ineq", "fun": lambda p: 3 - p.sum()},
    )
    projected = project(Block(torch.arange(12), values), 3).probabilities
    np.testing.assert_allclose(projected, nearest.x, atol=1e-3)


def test_the_gradient_of_a_block_is_that_of_a_dense_gcn(hard):
    data, model = hard
    objective = Objective(Victim(model), data.graph, data.split.test)
    keys = EMPTY.with_keys(objective.draw(300)).keys
    p = torch.rand(len(keys), requires_grad=True)
    flips = torch.zeros(300, 300).index_put(tuple(objective.candidates.pairs(keys)), p)
    a = data.graph.adjacency.to_dense()
    a = a + (1 - 2 * a) * (flips + flips.t()) + torch.eye(300)
    a = a / a.sum(0).sqrt() / a.sum(1, keepdim=True).sqrt()
    first, second = model.layers
    hidden = (a @ data.graph.dense_x @ first.linear.weight + first.bias).relu()
    logits = a @ hidden @ second.linear.weight + second.bias
    (expected,) = torch.autograd.grad(objective.loss(logits[data.split.test]), p)
    torch.testing.assert_close(objective.gradient(Block(keys, p.detach())), expected)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("ours", [PRBCD, GRBCD])
def test_block_attacks_are_at_least_as_strong_as_pygs(ours, hard):
    from torch_geometric.contrib import nn as pyg

    data, model = hard
    budget = ours(0.1).budget(data.graph)
    theirs = getattr(pyg, f"{ours.__name__}Attack")(model, 2000, epochs=15, log=False)
    given = data.graph.dense_x, data.graph.edge_index, data.labels, budget, data.split.test
    graph = Graph.from_edges(data.graph.x, theirs.attack(*given)[0])
    left = (predict(model, graph) == data.labels)[data.split.test].float().mean()
    assert accuracy(ours(0.1, knows_labels=True, **QUICK), data, model) <= left + 0.02


def test_lrbcd_keeps_to_each_nodes_budget_and_still_harms(hard):
    data, model = hard
    attack = LRBCD(0.1, knows_labels=True, **QUICK)
    change = (
        attacked(attack, data, model).graph.adjacency.to_dense() - data.graph.adjacency.to_dense()
    )
    assert (change.abs().sum(1) <= data.graph.count_neighbours() // 2).all()
    assert accuracy(attack, data, model) < accuracy(RandomFlips(0.1), data, model) - 0.04


def test_the_local_walk_skips_what_a_node_cannot_pay_and_ends_with_the_budget():
    pairs = torch.tensor([[0, 0, 2, 1, 3], [1, 2, 3, 3, 4]])
    costs, limits = torch.tensor([0.9, 0.8, 0.7, 0.6, 0.1]), torch.tensor([1.0, 2, 2, 2, 2])
    assert affordable(pairs, costs, limits, 2).tolist() == [True, False, True, False, False]


@pytest.mark.parametrize("budget", [3, 1000])
def test_the_local_walk_equals_one_that_goes_pair_by_pair(budget):
    pairs = torch.combinations(torch.arange(12)).t()[:, torch.randperm(66)]
    costs, limits = torch.rand(66).sort(descending=True).values, torch.randint(4, (12,)).float()
    left, unspent, expected = limits.tolist(), budget, []
    for place, ((i, j), cost) in enumerate(zip(pairs.t().tolist(), costs.tolist(), strict=True)):
        if cost > unspent:
            break
        if cost <= min(left[i], left[j]):
            left[i], left[j], unspent = left[i] - cost, left[j] - cost, unspent - cost
            expected.append(place)
    assert affordable(pairs, costs, limits, budget).nonzero()[:, 0].tolist() == expected


@pytest.mark.parametrize(
    "build",
    [
        lambda knows: PRBCD(0.15, knows_labels=knows, **QUICK),
        lambda knows: GRBCD(0.15, knows_labels=knows, **QUICK),
        lambda knows: PGD(0.15, 50, knows_labels=knows),
        lambda knows: FeatureAttack(epsilon=0.3, white_box=True, knows_labels=knows),
    ],
)
def test_an_attacker_who_knows_the_labels_does_more_harm_and_the_record_says_so(build, hard):
    assert accuracy(build(True), *hard) < accuracy(build(None), *hard)
    assert attacked(build(True), *hard).record["sees_test_labels"]
    assert "sees_test_labels" not in attacked(build(None), *hard).record


def test_injection_with_the_labels_links_only_to_nodes_that_are_still_right(hard):
    data, model = hard
    attack = PGDInjection(nodes=8, edges=12, steps=2, white_box=True, knows_labels=True)
    first, second = attacked(attack, data, model).graph.pairs
    assert (second >= 300).sum() == 96
    assert (predict(model, data.graph) == data.labels)[first[second >= 300]].all()


def test_metattack_with_the_labels_flips_other_pairs(hard):
    graphs = [attacked(Metattack(0.01, knows_labels=x), *hard).graph for x in (True, None)]
    assert graphs[0].pairs.tolist() != graphs[1].pairs.tolist()


def test_an_attack_on_the_validation_nodes_never_sees_a_test_label():
    assert not PRBCD(0.1, knows_labels=True, target="val").sees_test_labels()


def test_not_knowing_the_labels_is_one_run_however_it_is_spelt(fgnn):
    run = "run -m dataset.nodes=100 train.epochs=3 model=gcn attack=prbcd attack.iterations=2"
    results = fgnn(run, "attack.block_size=500", "attack.knows_labels=null,false,true").results
    assert sorted(str(x["config"]["attack"]["knows_labels"]) for x in results) == ["False", "True"]


def test_labels_that_the_attack_would_not_use_are_refused(fgnn):
    run = "run dataset.nodes=100 attack=metattack attack.variant=train attack.knows_labels=true"
    assert "attack.knows_labels=true would be ignored" in fgnn(run).err


@pytest.mark.parametrize(
    ("losses", "gradient", "fault"),
    [
        ([0, 1, 2, 3, 4, 5], 1, None),
        ([0, 1, 2, 3, 4, 5], 0, "no_gradient"),
        ([0, 1, 2, 3, 4, 5], torch.nan, "no_gradient"),
        ([3, 3, 2, 3, 1, 2], 1, "loss_stalled"),
    ],
)
def test_a_trace_names_how_an_ascent_failed(losses, gradient, fault):
    trace = Trace()
    for loss in losses:
        trace.record(torch.tensor(float(loss)), torch.tensor([float(gradient)]))
    assert trace.fault == fault


def test_the_tracked_svd_follows_the_real_one_through_a_change(hard):
    graph, svd = hard[0].graph, SVD(10)
    tracked, changed = svd.differentiable(), attacked(RandomFlips(0.1), *hard).graph
    tracked(graph)
    for _ in range(12):
        followed = tracked(changed)
    real, identity = svd(changed), torch.eye(300)
    assert (real.operator @ identity - svd(graph).operator @ identity).abs().max() > 0.05
    close = {"atol": 2e-3, "rtol": 0}
    torch.testing.assert_close(followed.operator @ identity, real.operator @ identity, **close)
    torch.testing.assert_close(followed.adjacency.values, real.adjacency.values, **close)


def test_the_tracked_svds_gradient_is_the_projection_onto_the_tangent_space(hard):
    graph, slope = hard[0].graph, torch.randn(300, 300)
    weights = graph.pair_weights.clone().requires_grad_()
    relaxed = Graph.undirected(graph.x, graph.pairs, weights)
    low_rank = SVD(10).differentiable()(relaxed).operator @ torch.eye(300)
    (gradient,) = torch.autograd.grad((slope * low_rank).sum(), weights)
    vectors = SVD(10)(graph).operator.right
    p = vectors @ vectors.t()
    tangent = p @ slope + slope @ p - p @ slope @ p
    expected = (tangent + tangent.t())[tuple(graph.pairs)]
    torch.testing.assert_close(gradient, expected, atol=1e-3, rtol=0)


def test_known_labels_change_whose_margin_counts_and_not_its_scale():
    logits = torch.tensor([[2.0, 0], [0, 2]])
    assert MarginLoss(logits).temperature == MarginLoss(logits, torch.tensor([0, 0])).temperature
    assert MarginLoss(logits, torch.tensor([0, 0]))(logits) == pytest.approx(0, abs=1e-6)
