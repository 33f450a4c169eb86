"""`FallbackMLP` against PyG's PageRank, and its promise that no edge moves a sure answer."""

import pytest
import torch
from torch_geometric import nn as pyg

import fgnn as package
from fgnn.attacks import PRBCD
from fgnn.errors import NotApplicableError, SettingError
from fgnn.graph import Graph
from fgnn.models import APPNP, FallbackMLP


def half_sure(graph):
    model = FallbackMLP(128, 4, members=2).eval()
    for weight in model.parameters():
        weight.data.normal_(std=0.3)
    model.threshold = model.committee(graph.x).softmax(1).amax(1).median().item()
    return model


def test_a_sure_node_gets_the_committees_answer_and_any_other_pygs_pagerank(small):
    graph, model = small.graph, half_sure(small.graph)
    own = (sum(member(graph.dense_x) for member in model.committee) / 2).softmax(1)
    votes, sure = pyg.APPNP(6, 0.1)(own, graph.edge_index), model.sure(graph)
    found = model.logits(graph).exp()
    assert 90 < sure.sum() < 110
    assert own[sure].amax(1).min() > own[~sure].amax(1).max()
    torch.testing.assert_close(found[sure], own[sure])
    torch.testing.assert_close(found[~sure], (votes / votes.sum(1, keepdim=True))[~sure])


def test_neither_edges_nor_new_nodes_move_a_sure_answer(small):
    graph, model = small.graph, half_sure(small.graph)
    x = torch.cat([graph.dense_x, 100 * torch.randn(50, 128)])
    attacked = Graph.from_edges(x, torch.randint(250, (2, 5000)))
    change = (model.logits(attacked)[:200] - model.logits(graph)).abs().amax(1)
    assert (change < 1e-4).equal(model.sure(graph))


def test_an_attack_takes_unsure_targets_only():
    training, data = package.holdout(package.load_dataset("synthetic", nodes=400))
    model = package.train(lambda a, b: FallbackMLP(a, b, 0.7, members=2), training, epochs=30)
    found = package.attack(model, data, PRBCD(0.5, block_size=3000, iterations=10)).nodes
    sure = model.sure(Graph.from_edges(data.x, data.edge_index))[found.node.tolist()].numpy()
    moved = found.prediction != found.clean_prediction
    assert sure.any()
    assert moved.any()
    assert not moved[sure].any()


def test_it_is_taught_and_so_refused_where_it_would_memorise(monkeypatch):
    data, sizes, loss = package.load_dataset("synthetic", nodes=200), [], FallbackMLP.loss
    monkeypatch.setattr(FallbackMLP, "loss", lambda *x: sizes.append(len(x[2])) or loss(*x))
    training, _ = package.holdout(data)
    model = package.train(FallbackMLP, training, epochs=1)
    assert sizes == [training.num_nodes - training.val_mask.sum()]
    assert not any(isinstance(x, APPNP) for x in model.modules())
    with pytest.raises(NotApplicableError, match="memorising"):
        package.attack(FallbackMLP, data, PRBCD(0.1))


@pytest.mark.parametrize("setting", [{"threshold": 1.5}, {"members": 0}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(SettingError, match=next(iter(setting))):
        FallbackMLP(3, 2, **setting)
