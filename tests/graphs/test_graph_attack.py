"""`WorstCase` on graphs, against an exhaustive search."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import roc_auc_score
from torch import nn
from torch_geometric.data import Data
from torch_geometric.utils import degree, to_dense_adj

import fgnn
from fgnn.attacks import PRBCD, RandomFlips, WorstCase
from fgnn.attacks.graphs import search
from fgnn.data.collection import joined
from fgnn.errors import NotApplicableError, SettingError, ThreatModelError
from fgnn.threats.graphs import GraphChanges, GraphFlips, KindChanges
from tests.graphs.helpers import Net, bonds_of, fewest_flips, flipped, logits_for


def fewest(result):
    return result.graphs.fewest_flips.fillna(-1).tolist()


def parts(graph):
    adjacency = to_dense_adj(graph.edge_index, max_num_nodes=graph.num_nodes)[0]
    return connected_components(adjacency.numpy())[0]


def degrees(graph):
    return degree(graph.edge_index[0], graph.num_nodes)


@pytest.mark.parametrize("flips", [1, 2])
def test_it_finds_the_fewest_flips_with_every_kind_of_bond(flips, bond_net, few):
    result = fgnn.attack(bond_net, few, WorstCase(flips=flips))
    expected = [fewest_flips(bond_net, x, flips) for x in few]
    assert fewest(result) == expected
    assert set(expected) == set(range(-1, flips + 1))
    assert result.graphs.exact.all()
    assert result.accuracy == expected.count(-1) / len(few)


def test_the_returned_graphs_give_the_score_within_the_budget(bond_net, molecules):
    graphs = [x.clone() for x in molecules[:20]]
    for number, graph in enumerate(graphs):
        graph.name = f"molecule {number}"
    result = fgnn.attack(bond_net, graphs, WorstCase(flips=2))
    assert logits_for(bond_net, result.data).argmax(1).tolist() == result.graphs.prediction.tolist()
    for before, after, row in zip(graphs, result.data, result.graphs.itertuples(), strict=True):
        old, new = bonds_of(before), bonds_of(after)
        assert (new.keys() - old, old.keys() - new) == (set(row.added), set(row.deleted))
        assert len(row.added + row.deleted) == row.spent <= 2
        assert all(new[pair] == kind for pair, kind in old.items() if pair in new)
        assert (after.name, after.y, after.is_undirected()) == (before.name, before.y, True)


def test_the_beam_matches_an_exhaustive_search_and_claims_no_more(net, molecules, monkeypatch):
    monkeypatch.setattr(search, "SET_WORK", 0)
    monkeypatch.setattr(search, "MIN_QUERIES", 100)
    graphs = [x for x in molecules if x.num_nodes == 8][:12]
    result = fgnn.attack(net, graphs, WorstCase(flips=2))
    assert fewest(result) == [fewest_flips(net, x, 2, kinds=1) for x in graphs]
    assert {2, -1} <= set(fewest(result))
    survivors = result.graphs[result.graphs.fewest_flips.isna()]
    assert not survivors.exact.any()
    assert (survivors.withstands == 1).all()


def test_a_graph_that_is_too_large_to_exhaust_is_not_called_exact(net, molecules, monkeypatch):
    for name, value in {"EXACT_WORK": 400, "SAMPLED_WORK": 0, "MIN_QUERIES": 12}.items():
        monkeypatch.setattr(search, name, value)
    rows = fgnn.attack(net, molecules[:40], WorstCase(flips=1)).graphs
    survivors = rows[rows.fewest_flips.isna()]
    work = survivors.nodes * (survivors.nodes - 1) - survivors.edges
    assert survivors.exact.tolist() == (work * 2 * survivors.nodes <= 400).tolist()
    assert survivors.exact.nunique() == 2
    assert (rows.fewest_flips == 1).any()


def test_a_larger_budget_goes_on_from_a_smaller_one(molecules, monkeypatch, tmp_path):
    model, graphs = fgnn.train(fgnn.models.GIN, molecules, epochs=5), molecules[:10]
    large, cached = (fgnn.attack(model, graphs, WorstCase(flips=x)) for x in (3, 1))
    monkeypatch.setenv("FGNN_CACHE", str(tmp_path / "empty"))
    fresh = fgnn.attack(model, graphs, WorstCase(flips=1))
    assert cached.graphs.equals(fresh.graphs)
    assert cached.perturbation == fresh.perturbation
    assert fewest(fresh) == [x if x <= 1 else -1 for x in fewest(large)]


@pytest.mark.parametrize(
    ("settings", "is_permitted"),
    [
        ({"connected": True}, lambda old, new: parts(new) == 1),
        ({"only": "deletions"}, lambda old, new: bonds_of(new).keys() <= bonds_of(old).keys()),
        ({"only": "additions"}, lambda old, new: bonds_of(new).keys() >= bonds_of(old).keys()),
        ({"max_degree": 2}, lambda old, new: (degrees(new) <= degrees(old).clamp(min=2)).all()),
        (
            {"max_degree": [1, 2, 3, 2], "connected": True},
            lambda old, new: (
                parts(new) == 1
                and (
                    degrees(new) <= degrees(old).maximum(old.x @ torch.tensor([1.0, 2, 3, 2]))
                ).all()
            ),
        ),
    ],
)
def test_constraints_are_kept_and_no_more(settings, is_permitted, net, few):
    result = fgnn.attack(net, few, WorstCase(flips=2, **settings))
    assert all(map(is_permitted, few, result.data))
    assert fewest(result) == [fewest_flips(net, x, 2, 1, is_permitted) for x in few]


def test_the_largest_degree_of_each_kind_can_come_from_the_data(net, few):
    kinds, seen = torch.cat([x.x.argmax(1) for x in few]), torch.cat(list(map(degrees, few)))
    limits = [int(seen[kinds == kind].max()) for kind in range(4)]
    found, expected = (
        fgnn.attack(net, few, WorstCase(flips=2, max_degree=x)) for x in ("data", limits)
    )
    assert found.graphs.equals(expected.graphs)


def test_one_change_of_kind_is_exact(net, few):
    result = fgnn.attack(net, few, WorstCase(flips=1, changes="kinds"))
    for graph, after, row in zip(few, result.data, result.graphs.itertuples(), strict=True):
        others = [graph.clone() for _ in range(4 * graph.num_nodes)]
        for number, other in enumerate(others):
            other.x[number // 4] = torch.eye(4)[number % 4]
        assert (row.prediction == row.label) == (logits_for(net, others).argmax(1) == graph.y).all()
        assert bonds_of(after) == bonds_of(graph)
        changed = (after.x != graph.x).any(1).nonzero().flatten().tolist()
        assert row.kinds == [(node, int(after.x[node].argmax())) for node in changed]
    assert result.accuracy < result.clean_accuracy
    assert result.threat["changes"] == "features"


def test_the_auc_at_one_flip_is_the_lowest_there_is(net, few):
    result, scores = fgnn.attack(net, few, WorstCase(flips=1), metric="auc"), []
    for graph in few:
        logits = logits_for(net, [*flipped(graph, 0), *flipped(graph, 1, kinds=1)])
        scores.append(float((torch.min if graph.y else torch.max)(logits[:, 1] - logits[:, 0])))
    assert result.score == pytest.approx(roc_auc_score([int(x.y) for x in few], scores))
    assert result.graphs.exact.all()


@pytest.mark.parametrize("attack", [WorstCase, RandomFlips])
def test_a_rate_is_of_each_graphs_own_edges(attack, net, molecules):
    with pytest.warns(UserWarning, match="less than one flip for"):
        rows = fgnn.attack(net, molecules[:30], attack(0.25)).graphs
    assert rows.budget.tolist() == [x.num_edges // 8 for x in molecules[:30]]
    assert (rows.spent <= rows.budget).all()
    assert attack is WorstCase or (rows.spent == rows.budget).all()


def test_a_stated_bond_is_the_only_one_added(bond_net, few):
    new_edges = {"edge_attr": [1.0, 0.0]}
    result = fgnn.attack(bond_net, few, WorstCase(flips=1), new_edges=new_edges)
    assert fewest(result) == [fewest_flips(bond_net, x, 1, kinds=1) for x in few]


def test_bonds_that_are_too_many_to_try_leave_nothing_proven(bond_net, molecules):
    graphs = [x.clone() for x in molecules[:20]]
    for graph in graphs:
        graph.edge_attr = graph.edge_attr + 0.01 * torch.rand(1)
    rows = fgnn.attack(bond_net, graphs, WorstCase(flips=1)).graphs
    assert rows.exact.tolist() == rows.fewest_flips.notna().tolist() != [True] * 20


def test_a_directed_graph_has_each_direction_flipped_by_itself(net, few):
    graphs = [Data(x=x.x, edge_index=torch.tensor(list(bonds_of(x))).T, y=x.y) for x in few]
    rows = fgnn.attack(net, graphs, WorstCase(flips=1)).graphs
    for graph, row in zip(graphs, rows.itertuples(), strict=True):
        edges, nodes = set(map(tuple, graph.edge_index.T.tolist())), range(graph.num_nodes)
        sets = [edges, *(edges ^ {(i, j)} for i in nodes for j in nodes if i != j)]
        others = [Data(x=graph.x, edge_index=torch.tensor(list(x)).T) for x in sets]
        assert (row.prediction == row.label) == (logits_for(net, others).argmax(1) == graph.y).all()


def test_without_the_labels_it_turns_the_predictions(net, molecules):
    wrong = [x.clone().update({"y": 1 - x.y}) for x in molecules[:30]]
    with pytest.warns(UserWarning, match="has raised the accuracy"):
        result = fgnn.attack(net, wrong, WorstCase(flips=1, knows_labels=False))
    rows = result.graphs
    assert not result.sees_test_labels
    assert ((rows.clean_prediction != rows.label) & (rows.prediction == rows.label)).any()
    assert not rows.exact[
        (rows.clean_prediction != rows.label) & (rows.prediction == rows.label)
    ].any()


class Rounded(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x, edge_index, batch):
        return torch.eye(2)[self.model(x, edge_index, batch).argmax(1)]


def test_hidden_margins_change_nothing_at_one_flip_and_are_flagged_beyond(
    net, molecules, monkeypatch
):
    graphs = molecules[:30]
    plain, hidden = (fgnn.attack(x, graphs, WorstCase(flips=1)) for x in (net, Rounded(net)))
    assert fewest(plain) == fewest(hidden)
    monkeypatch.setattr(search, "SET_WORK", 0)
    with pytest.warns(UserWarning, match="margins do not show"):
        fgnn.attack(Rounded(net), graphs, WorstCase(flips=2))
    assert "flags" not in fgnn.attack(net, graphs, WorstCase(flips=2)).perturbation


class Noisy(Net):
    def forward(self, x, edge_index, batch):
        return super().forward(x + 0.1 * torch.randn_like(x), edge_index, batch)


def test_nothing_is_proven_of_a_model_that_answers_at_random(net, few):
    (noisy := Noisy()).load_state_dict(net.state_dict())
    with pytest.warns(UserWarning, match="answers at random"):
        rows = fgnn.attack(noisy, few, WorstCase(flips=1)).graphs
    assert not rows.exact.any()


@pytest.mark.parametrize(
    ("graphs", "changes", "message"),
    [
        ([0, 0, 0], [[0, 3, 0], [0, 2, 0], [1, 3, 0]], "more on graph 0"),
        ([1], [[0, 3, 0]], "more on graph 1"),
        ([0], [[0, 4, 0]], "outside its graph"),
        ([0, 0], [[0, 3, 0], [3, 0, 0]], "twice"),
        ([0], [[0, 1, 0]], "neither deletes"),
        ([0], [[0, 3, -1]], "neither deletes"),
        ([0], [[0, 3, 1]], "neither deletes"),
        ([0], [[2, 2, 0]], "only the edges"),
        ([0], [[0, 1, -1]], "connected"),
        ([0], [[0, 2, 0]], "max_degree"),
    ],
)
def test_the_threat_model_refuses_what_it_forbids(graphs, changes, message):
    path = Data(x=torch.eye(4), edge_index=torch.tensor([[0, 1, 1, 2, 2, 3], [1, 0, 2, 1, 3, 2]]))
    clean, settings = joined([path, path]), {"flips": 2, "connected": True, "max_degree": 2}
    threat = GraphFlips(clean=clean, attacked=torch.tensor([0]), **settings)
    ring = GraphChanges(torch.tensor([0]), torch.tensor([[0, 3, 0]]))
    assert threat.apply(clean, ring).count_links().tolist() == [4, 3]
    with pytest.raises(ThreatModelError, match=message):
        threat.apply(clean, GraphChanges(torch.tensor(graphs), torch.tensor(changes)))
    with pytest.raises(ThreatModelError, match="only the features"):
        KindChanges(clean=clean, attacked=torch.tensor([0]), flips=1).apply(clean, ring)


@pytest.mark.parametrize(
    ("attack", "message"),
    [
        (PRBCD(0.1), "attacks the nodes of one graph"),
        (PRBCD(flips=1), "attacks the nodes of one graph"),
        (WorstCase(flips=1, target_nodes=[3]), "for the nodes of one graph"),
        (WorstCase(0.1, local_rate=0.5), "local_rate"),
        (WorstCase(flips=1, max_degree=[2]), "Give one for each"),
        (WorstCase(flips=5000), "at most 1,000"),
    ],
)
def test_what_has_no_meaning_for_graphs_is_refused(attack, message, net, few):
    with pytest.raises(SettingError, match=message):
        fgnn.attack(net, few, attack)


def test_what_has_no_meaning_for_nodes_is_refused():
    data, gcn = fgnn.load_dataset("synthetic", nodes=80), fgnn.models.GCN
    with pytest.raises(SettingError, match="for a set of graphs"):
        fgnn.attack(gcn, data, WorstCase(0.1, connected=True))
    with pytest.raises(NotApplicableError, match="for whole graphs"):
        fgnn.train(fgnn.models.GIN, data)
    with pytest.raises(SettingError, match="batch_size"):
        fgnn.train(gcn, data, batch_size=8)
    with pytest.raises(SettingError, match="max_degree"):
        replace(WorstCase(), max_degree="four")
    assert WorstCase(max_degree=np.array([1, 2])) == WorstCase(max_degree=[1, 2])


@pytest.mark.parametrize("changes", ["edges", "kinds"])
def test_a_graph_alone_meets_the_kinds_that_it_lacks(changes, bond_net, few):
    graphs = [x.clone().update({"x": x.x[:1].expand_as(x.x)}) for x in few[:6]]
    for graph in graphs:
        graph.edge_attr = torch.eye(2)[[0] * graph.num_edges]
    attack = WorstCase(flips=1, changes=changes)
    among = fgnn.attack(bond_net, [*graphs, *few], attack)
    alone = [fgnn.attack(bond_net, [x], attack) for x in graphs]
    assert [fewest(x)[0] for x in alone] == fewest(among)[:6]
    assert alone[0].perturbation.get("edge_kinds", 4) == (2 if changes == "edges" else 4)
