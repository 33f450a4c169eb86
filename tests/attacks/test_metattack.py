from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from fgnn import Graph
from fgnn.attacks.modification.meta import search
from fgnn.attacks.modification.meta.constraints import Constraints
from fgnn.attacks.modification.meta.gradient import MetaGradient, meta_gradient
from fgnn.attacks.modification.meta.scale import at_usual_scale
from fgnn.attacks.modification.metattack import Metattack
from fgnn.attacks.target import Target
from fgnn.data.matrices import to_scipy
from fgnn.data.synthetic import generate
from fgnn.errors import SettingError
from fgnn.threats.edges import apply_flips
from tests.attacks.dense import as_matrix

DATASET = generate(nodes=50, edges=80, features=12, classes=3)
TRAIN, LABELS = torch.arange(0, 50, 4), DATASET.labels
NONE = torch.empty(2, 0, dtype=torch.long)


def loss(z):
    return cross_entropy(z, LABELS)


def dense_meta_gradient(graph, start, steps):
    """Autograd through every training step and the normalisation."""
    a = graph.adjacency.to_dense().requires_grad_()
    scale = (a.sum(1) + 1).rsqrt()
    a_hat = scale[:, None] * (a + torch.eye(50)) * scale
    spread = a_hat @ a_hat @ graph.dense_x
    weights, velocities = [w.clone().requires_grad_() for w in start], [0, 0]
    for _ in range(steps):
        inner = cross_entropy((spread @ weights[0] @ weights[1])[TRAIN], LABELS[TRAIN])
        gradients = torch.autograd.grad(inner, weights, create_graph=True)
        velocities = [0.9 * v + g for v, g in zip(velocities, gradients, strict=True)]
        weights = [w - 0.1 * v for w, v in zip(weights, velocities, strict=True)]
    (gradient,) = torch.autograd.grad(loss(spread @ weights[0] @ weights[1]), a)
    return gradient + gradient.T


@pytest.mark.parametrize("steps", [1, 100])
@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("plain", [False, True])
def test_meta_gradient_matches_dense_autograd(steps, sparse, plain):
    x, pairs, weights = DATASET.graph.dense_x.double(), DATASET.graph.pairs, None
    if not plain:  # negative features, isolated nodes and weights
        x, pairs, weights = x - 0.3, pairs[:, 30:], torch.randn(50).exp()
    graph = Graph.undirected(x.to_sparse() if sparse else x, pairs, weights)
    start = torch.randn(12, 16).double() / 4, torch.randn(16, 3).double() / 2
    found = as_matrix(meta_gradient(graph, TRAIN, LABELS[TRAIN], start, steps, loss), 16)
    torch.testing.assert_close(found, dense_meta_gradient(graph, start, steps).triu(1))


def passes_degree_test(clean, attacked):
    def likelihood(degrees):
        tail = np.log(degrees[degrees >= 2])
        a = 1 + len(tail) / (tail.sum() - len(tail) * np.log(1.5))
        return len(tail) * np.log(a) + len(tail) * a * np.log(2) - (a + 1) * tail.sum()

    pooled = np.concatenate([clean, attacked])
    return 2 * (likelihood(clean) + likelihood(attacked) - likelihood(pooled)) < 0.004


def degrees_of(graph):
    return graph.adjacency.to_dense().sum(1).long().numpy()


@pytest.mark.parametrize("constrained", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_search_takes_the_best_admissible_pair(seed, constrained, monkeypatch):
    monkeypatch.setattr(search, "TILE", 16)
    torch.manual_seed(seed)
    graph, degrees = DATASET.graph, degrees_of(DATASET.graph)
    a, b, q, n = torch.randn(4, 50, 3)
    gradient = MetaGradient(torch.cat([a, b], 1), torch.cat([b, a], 1), to_scipy(q.relu()), n)
    change = 1 - 2 * graph.adjacency.to_dense().long()
    scores = as_matrix(gradient, 16) * change

    def admissible(i, j):
        after = degrees + int(change[i, j]) * np.isin(np.arange(50), [i, j])
        return not constrained or (after[[i, j]].min() > 0 and passes_degree_test(degrees, after))

    pairs = [pair for pair in torch.triu_indices(50, 50, 1).T.tolist() if admissible(*pair)]
    expected = sorted(pairs, key=lambda pair: -scores[*pair])[:90]
    assert any(change[*pair] < 0 for pair in expected)
    constraints, flipped = Constraints(degrees, constrained, constrained), NONE
    for _ in expected:  # each flip is then barred, which uncovers the next best
        flipped = torch.cat(
            [flipped, search.best_flips(gradient, graph, flipped, constraints, 1)], 1
        )
    assert flipped.T.tolist() == expected
    if not constrained:
        assert search.best_flips(gradient, graph, NONE, constraints, 90).T.tolist() == expected


@pytest.mark.parametrize("options", [{}, {"variant": "train"}, {"flips_per_step": 7}])
def test_the_attack_spends_its_budget_within_its_constraints(options, small):
    attack, clean = Metattack(0.06, inner_steps=10, **options), degrees_of(small.graph)
    flips = attack(Target.of(small), np.random.default_rng(0))
    attacked = degrees_of(apply_flips(small.graph, flips, 30))
    assert flips.pairs.shape[1] == 30
    assert passes_degree_test(clean, attacked)
    assert (attacked[clean > 0] > 0).all()


def test_the_surrogates_weight_decay_reaches_the_attack(small):
    attacks = (Metattack(0.01, inner_steps=5, surrogate_weight_decay=x) for x in (0, 10))
    first, second = (attack(Target.of(small), np.random.default_rng(0)) for attack in attacks)
    assert not torch.equal(first.pairs, second.pairs)


def test_a_budget_above_the_admissible_pairs_is_refused(small):
    single_edge = Graph.undirected(torch.ones(2, 1), torch.tensor([[0], [1]]))
    with pytest.raises(SettingError, match="only 0 pairs"):
        Metattack(1).resolve_settings(replace(Target.of(small), graph=single_edge))


def test_metattack_hurts_more_than_random_flips(fgnn):
    done = fgnn("run -m dataset.nodes=400 model=gcn attack=metattack,random attack.rate=0.1")
    meta, random = (result["metrics"]["test_acc"] for result in done.results)
    assert meta < random - 0.05


@pytest.mark.real_data
def test_auto_takes_a_published_graph_only_where_one_fits(fgnn):
    run = "run -m dataset=cora model=gcn train.epochs=1 attack=metattack"
    assert len(fgnn(f"{run} attack.source=auto,published attack.seed=0,1").results) == 1
    quick = "attack.flips_per_step=300 attack.inner_steps=1 attack.degree_constraint=false"
    done = fgnn(f"{run} attack.rate=0.05,0.0002 {quick}")
    sources = sorted(
        (x["perturbation"]["source"], x["perturbation"]["spent"]) for x in done.results
    )
    assert sources == [("computed", 1), ("computed", 253), ("published", 253)]


def flips_with(x, dataset):
    target = replace(Target.of(dataset), graph=dataset.graph.with_features(x))
    return Metattack(0.02, variant="train")(target, np.random.default_rng(0)).pairs


@pytest.mark.parametrize("sparse", [False, True])
def test_the_flips_do_not_depend_on_the_units_of_large_or_small_features(sparse, small):
    x, units = small.graph.dense_x, (2.0 ** torch.randint(4, 20, (128,)), 2**10, 2**-20)
    forms = ((x * unit).to_sparse() if sparse else x * unit for unit in units)
    first, *others = (flips_with(Graph.undirected(x, NONE).x, small) for x in forms)
    assert all(x.equal(first) for x in others)
    assert first.equal(flips_with(4 * x / x.square().sum(1).mean().sqrt(), small))


def test_binary_features_are_rescaled_only_if_the_surrogate_diverges(small):
    assert at_usual_scale(small.graph.x) is small.graph.x
    crowded = torch.cat([small.graph.dense_x, torch.ones(200, 3000)], 1)
    assert at_usual_scale(crowded) is crowded
    assert flips_with(crowded, small).shape == (2, 10)


def test_a_large_offset_is_removed():
    x = torch.randn(50, 3)
    torch.testing.assert_close(at_usual_scale(x + 100), at_usual_scale(100 * x), atol=1e-3, rtol=0)
