"""Parity with the real package, and its attacks through the pipeline."""

from importlib.util import find_spec

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from fgnn import models
from fgnn.attacks.modification import deeprobust
from fgnn.attacks.modification.meta.gradient import meta_gradient
from fgnn.attacks.modification.topology import PGD, MinMax
from fgnn.attacks.target import Target
from fgnn.data.matrices import to_scipy
from fgnn.data.synthetic import generate
from fgnn.defenses import SVD, Jaccard
from fgnn.models.layers import propagate
from fgnn.tasks.examples import examples_of
from fgnn.threats.edges import apply_flips
from fgnn.training.loop import epoch_step
from fgnn.training.settings import Training
from tests.attacks.dense import as_matrix

needs_extra = pytest.mark.skipif(not find_spec("deeprobust"), reason="DeepRobust is not installed")


@pytest.fixture
def data(small):
    np.random.seed(0)
    with deeprobust.quiet():
        yield deeprobust.Arrays.of(Target.of(small, with_test_labels=True))


def as_ours(gcn):
    model = models.GCN(128, 4, dropout=0)
    for ours, theirs in zip(model.layers, (gcn.gc1, gcn.gc2), strict=True):
        ours.linear.weight.data, ours.bias.data = (
            theirs.weight.data.clone(),
            theirs.bias.data.clone(),
        )
    return model.eval()


@needs_extra
def test_gcn_trains_to_the_same_logits(small, data):
    """From the same weights and without dropout, so that neither side draws anything."""
    theirs = deeprobust.load("defense").GCN(128, 16, 4, dropout=0, device="cpu")
    ours = as_ours(theirs)
    theirs.fit(
        data.features, data.adjacency, data.labels, data.train, train_iters=40, initialize=False
    )
    examples = examples_of(small.graph, small.split, small.labels)
    step = epoch_step(ours, *examples, Training(), None)
    for _ in range(40):
        step()
    logits = ours.eval()(small.graph.dense_x, small.graph.edge_index).log_softmax(1)
    torch.testing.assert_close(logits, theirs.predict(), rtol=0, atol=1e-3)


@needs_extra
def test_meta_gradient(small, data):
    attack = deeprobust.load("global_attack").Metattack(data.gcn(linear=True), 200, lambda_=0)
    start, train, others = [w.detach().clone() for w in attack.weights], data.train, data.test
    attack._initialize, attack.sparse_features = lambda: None, False
    adjacency = attack.get_modified_adj(small.graph.adjacency.to_dense())
    inputs = small.graph.dense_x, deeprobust.load("utils").normalize_adj_tensor(adjacency)
    attack.inner_train(*inputs, train, others, small.labels)
    theirs, _ = attack.get_meta_grad(*inputs, train, others, small.labels, small.labels)

    ours = meta_gradient(
        *(small.graph, small.split.train, small.labels[train], start, 100),
        lambda z: cross_entropy(z[others], small.labels[others]),
    )
    torch.testing.assert_close(
        as_matrix(ours, 64), theirs.triu(1), rtol=0, atol=1e-3 * theirs.abs().max()
    )


@needs_extra
@pytest.mark.parametrize("small", [generate(nodes=100)], ids=["100 nodes"])
@pytest.mark.parametrize(
    ("kind", "method", "trials"), [(PGD, "PGDAttack", 2), (MinMax, "MinMax", 5)]
)
def test_topology_attacks_reach_deeprobusts_loss(kind, method, trials, small, data):
    """Each graph is scored on the GCN that its attack ends with, as the attack itself does.

    Dropout is off during the attacks. Even so, Min-Max varies far more between trials than PGD.
    """
    nodes, budget, losses = kind(0.05).nodes(Target.of(small)), kind(0.05).budget(small.graph), []

    def loss(model, edge_index):
        logits = model(small.graph.dense_x, edge_index)
        return cross_entropy(logits[nodes], small.labels[nodes]).item()

    for _ in range(trials):
        gcn = data.gcn()
        model, gcn.dropout = as_ours(gcn), 0
        clean = loss(model, small.graph.edge_index)
        flips = kind(0.05).against(model, small.graph, nodes, small.labels)
        ours = loss(model, apply_flips(small.graph, flips, budget).edge_index)
        attack = getattr(deeprobust.load("global_attack"), method)(gcn, small.graph.num_nodes)
        attack.attack(data.features, data.adjacency.toarray(), data.labels, nodes.numpy(), budget)
        losses.append([clean, ours, loss(as_ours(gcn), attack.modified_adj.nonzero().T)])
    clean, ours, theirs = np.mean(losses, axis=0)
    print(f"{method}: clean {clean:.3f}, fgnn {ours:.3f}, DeepRobust {theirs:.3f}")
    assert ours - clean > 0.9 * (theirs - clean) > 0


@needs_extra
def test_jaccard(small, data):
    defense = deeprobust.load("defense").GCNJaccard(128, 16, 4)
    defense.threshold = 0.06
    theirs = defense.drop_dissimilar_edges(data.features, data.adjacency)
    ours = to_scipy(Jaccard(0.06)(small.graph).adjacency)
    assert 0 < ours.nnz < data.adjacency.nnz
    assert np.array_equal(ours.toarray(), theirs.toarray())


@needs_extra
def test_svd(small, data):
    low_rank = deeprobust.load("defense").GCNSVD(128, 16, 4).truncatedSVD(data.adjacency, k=15)
    theirs = deeprobust.load("utils").normalize_adj_tensor(torch.tensor(low_rank))
    kept = low_rank.sum(1) >= 0  # elsewhere fgnn guards the degree
    ours = propagate(SVD(15)(small.graph), torch.eye(200))
    torch.testing.assert_close(ours[kept][:, kept], theirs[kept][:, kept], rtol=0, atol=1e-4)


@needs_extra
def test_rgcn_loss(small, data, monkeypatch):
    monkeypatch.setattr(torch, "randn_like", torch.zeros_like)
    theirs, ours = (
        deeprobust.load("defense").RGCN(200, 128, 32, 4, dropout=0),
        models.RGCN(128, 4, dropout=0),
    )
    monkeypatch.setattr(theirs.gaussian, "sample", lambda: torch.zeros(()))
    theirs.fit(data.features, data.adjacency, data.labels, data.train, train_iters=3, verbose=False)
    for mine, layer in [(ours.first, theirs.gc1), (ours.second, theirs.gc2)]:
        mine.mean.weight.data, mine.variance.weight.data = layer.weight_miu, layer.weight_sigma
    train, labels = small.split.train, small.labels[small.split.train]
    torch.testing.assert_close(
        ours.loss(small.graph, train, labels), theirs._loss(theirs.forward()[train], labels)
    )


@pytest.mark.parametrize("method", deeprobust.METHODS)
@pytest.mark.usefixtures("brief_deeprobust")
def test_its_attacks_run_through_the_pipeline(method, fgnn):
    run = "run dataset.nodes=100 model=gcn train.epochs=5 attack=deeprobust attack.rate=0.02"
    done = fgnn(run, f"attack.method={method}")
    assert done.status == 0, done.result.get("traceback")
    assert 0 < done.result["perturbation"]["spent"] <= 5


def test_without_the_extra_the_error_says_how_to_install_it(fgnn, monkeypatch):
    monkeypatch.setattr(deeprobust, "find_spec", lambda name: None)
    done = fgnn("run attack=deeprobust")
    assert (done.status, done.results) == (1, [])
    assert "pip install" in done.err
    assert "fgnn[deeprobust]" in done.err
