"""Targets, their budgets, their scores, and the attacks on a trained model that take them."""

from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import torch

import fgnn as package
from fgnn.api import load_nodes
from fgnn.attacks import GRBCD, LRBCD, PRBCD, Flips, Nettack, TargetedAttack, WorstCase
from fgnn.attacks.targeted.selection import select_targets
from fgnn.data import files
from fgnn.data.convert import to_data
from fgnn.data.synthetic import generate
from fgnn.errors import SettingError, ThreatModelError
from fgnn.models import GCN
from fgnn.tasks.margins import margins

WHITE_BOX = {"white_box": True, "knows_labels": True}
RUN = "run dataset.nodes=100 train.epochs=5 model=gcn"


@pytest.fixture(scope="module")
def dataset():
    return generate(nodes=60, edges=150, features=16, signal=0.5)


@pytest.fixture(scope="module")
def data(dataset):
    return to_data(dataset)


@pytest.fixture(scope="module")
def model(data):
    return package.train(GCN, data, epochs=40)


@pytest.fixture(scope="module")
def nodes(data):
    return data.test_mask.nonzero().flatten()[:6].tolist()


def flipped(data, pairs):
    adjacency = torch.zeros(len(data.y), len(data.y), dtype=torch.bool)
    adjacency[tuple(data.edge_index)] = True
    for u, v in pairs:
        adjacency[u, v] = adjacency[v, u] = not adjacency[u, v]
    return adjacency.nonzero().t()


@torch.no_grad()
def margin_after(model, data, node, pairs):
    return float(margins(model(data.x, flipped(data, pairs)), data.y)[node])


@dataclass(frozen=True, kw_only=True)
class Fixed(TargetedAttack):
    pairs: tuple

    def __call__(self, target, rng):
        return Flips(torch.tensor(self.pairs).t())


@pytest.mark.parametrize(
    ("pairs", "separate", "fault"),
    [
        (((1, 7), (1, 8), (1, 9)), True, "3 flips on node 1, of its 2"),
        (((7, 8),), True, "starts at node 7"),
        (((1, 7), (1, 7)), True, "twice"),
        (((1, 2), (2, 1)), False, "twice"),
        (((1, 1),), True, "self-loop"),
        (((1, 60),), True, "outside 0 to 59"),
    ],
)
def test_each_budget_is_checked_outside_the_attack(pairs, separate, fault, model, data):
    attack = Fixed(target_nodes=[1, 2], flips=2, separate=separate, pairs=pairs)
    with pytest.raises(ThreatModelError, match=fault):
        package.attack(model, data, attack)


def test_a_budget_is_a_count_plus_a_share_of_the_degree(dataset):
    degrees = dataset.graph.count_neighbours()[:9]
    for settings, expected in [
        ({}, degrees),
        ({"flips": 2, "degree_share": 0.5}, 2 + degrees // 2),
    ]:
        attack = Nettack(target_nodes=torch.arange(9), **settings)
        assert select_targets(attack, dataset, 0).budgets.equal(expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"target_nodes": []}, "is empty"),
        ({"target_nodes": [60]}, "no such node. Its 60 ids run from 0 to 59"),
        ({"target_nodes": [-1]}, "no such node"),
        ({"target_nodes": "margins"}, "high_degree or margin"),
        ({"target_nodes": [3, 3]}, "twice"),
        ({"target_nodes": torch.ones(60, dtype=torch.bool)}, "of a mask"),
        ({"target_nodes": [3], "flips": 0.5}, "whole number"),
        ({"target_nodes": [3], "flips": 60}, "only 59 other nodes"),
        ({"target_nodes": [3], "rate": 0.1}, "would be ignored"),
        ({"target_nodes": [3], "target": "val"}, "is for a rule"),
        ({"target_nodes": "high_degree", "target": "val"}, "finds no target"),
    ],
)
def test_bad_targets_are_refused(settings, message, model, data):
    with pytest.raises(SettingError, match=message):
        package.attack(model, data, GRBCD(**settings))


def test_the_original_rule_takes_forty_test_nodes_and_says_that_it_saw_their_labels(fgnn):
    done = fgnn(f"{RUN} dataset.nodes=200 attack=prbcd attack.target_nodes=margin attack.flips=0")
    assert len(set(done.result["curves"]["target_node"])) == 40
    assert done.result["perturbation"]["sees_test_labels"]
    assert done.result["config"]["attack"]["rate"] is None
    assert done.result["metrics"]["target_acc"] == done.result["metrics"]["clean_target_acc"]


@pytest.mark.parametrize("separate", [True, False])
def test_a_target_is_scored_on_its_own_copy_or_on_the_shared_graph(separate, model, data, nodes):
    attack = Nettack(target_nodes=nodes, flips=3, separate=separate, degree_constraint=False)
    result = package.attack(model, data, attack)
    rows = result.nodes
    own = {x.node: [(x.node, v) for v in x.partners] for x in rows.itertuples()}
    everyones = [pair for pairs in own.values() for pair in pairs]
    for x in rows.itertuples():
        pairs = own[x.node] if separate else everyones
        assert x.margin == pytest.approx(margin_after(model, data, x.node, pairs), abs=1e-4)
        assert x.clean_margin == pytest.approx(margin_after(model, data, x.node, []), abs=1e-4)
    assert list(rows.spent) == [3] * 6
    assert result.target_accuracy == (rows.margin > 0).mean() < result.clean_target_accuracy
    assert result.success_rate == (rows.margin[rows.clean_margin > 0] < 0).mean()


@pytest.mark.parametrize("protocol", ["evasion", "poisoning"])
def test_a_target_fares_alike_with_and_without_the_others(protocol, data, nodes):
    def last_row(targets):
        attack = PRBCD(target_nodes=targets, flips=2, iterations=2, block_size=20, **WHITE_BOX)
        return package.attack(GCN, data, attack, protocol=protocol, epochs=8).nodes.iloc[-1]

    assert last_row(nodes[:3]).equals(last_row(nodes[2:3]))


def test_a_poisoned_target_is_scored_by_a_model_that_was_trained_on_its_copy(data, nodes):
    attack = Nettack(target_nodes=nodes[:2], flips=2, degree_constraint=False)
    for x in package.attack(GCN, data, attack, epochs=8).nodes.itertuples():
        copy = data.clone()
        copy.edge_index = flipped(data, [(x.node, v) for v in x.partners])
        retrained = package.train(GCN, copy, epochs=8)
        assert x.margin == pytest.approx(margin_after(retrained, copy, x.node, []), abs=1e-4)


@pytest.mark.parametrize("kind", [GRBCD, partial(PRBCD, iterations=8)])
def test_a_block_attack_comes_close_to_an_exhaustive_search(kind, model, data, nodes):
    rows = package.attack(model, data, kind(target_nodes=nodes[:3], flips=1, **WHITE_BOX)).nodes
    best = [
        min(margin_after(model, data, u, [(u, v)]) for v in range(60) if v != u) for u in rows.node
    ]
    assert (rows.clean_margin - rows.margin).sum() > 0.95 * (rows.clean_margin - best).sum()


def test_the_ensemble_is_at_least_as_strong_as_nettack_at_each_target(model, data, nodes):
    ours, theirs = (
        package.attack(model, data, kind(target_nodes=nodes, flips=2))
        for kind in (WorstCase, Nettack)
    )
    assert (ours.nodes.margin <= theirs.nodes.margin + 1e-5).all()
    assert ours.nodes.margin.sum() < theirs.nodes.margin.sum()
    assert sum(ours.perturbation["wins"].values()) == len(nodes)


class Blind(torch.nn.Module):
    """It has no gradient for the edge weights."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x, edge_index, edge_weight=None):
        edges = edge_index if edge_weight is None else edge_index[:, edge_weight > 0.5]
        return self.model(x, edges)


def test_the_ensemble_flags_a_model_without_a_gradient_and_still_harms_it(model, data, nodes):
    with pytest.warns(UserWarning, match="gradient for them is zero"):
        result = package.attack(Blind(model), data, WorstCase(target_nodes=nodes, flips=1))
    assert (result.nodes.margin < result.nodes.clean_margin).all()


def test_lrbcd_keeps_every_node_to_its_own_limit(model, data, nodes):
    attack = LRBCD(target_nodes=nodes, flips=4, separate=False, iterations=3, **WHITE_BOX)
    rows = package.attack(model, data, attack).nodes
    ends = torch.tensor([y for x in rows.itertuples() for v in x.partners for y in (x.node, v)])
    assert len(ends)
    assert (ends.bincount(minlength=60) <= data.edge_index[0].bincount(minlength=60) // 2).all()


def test_no_target_undoes_anothers_flip(model, data, nodes):
    attack = GRBCD(target_nodes=nodes, flips=50, separate=False, iterations=1, **WHITE_BOX)
    partners = package.attack(model, data, attack).nodes.set_index("node").partners
    assert not any(u in partners[v] and v in partners[u] for u, v in combinations(nodes, 2))
    assert any(u in partners[v] or v in partners[u] for u, v in combinations(nodes, 2))


def test_the_command_line_refuses_a_rate_beside_targets_and_a_missing_node(fgnn):
    run = f"{RUN} attack=grbcd attack.flips=1"
    assert "attack.rate=0.1 would be" in fgnn(f"{run} attack.target_nodes=3 attack.rate=0.1").err
    assert "attack.target_nodes names 100" in fgnn(f"{run} attack.target_nodes=[3,100]").err
    assert "takes no targets" in fgnn(f"{RUN} attack=dice attack.target_nodes=[3]").err


def test_an_audit_refuses_targets(model, data):
    with pytest.raises(SettingError, match="draws its own"):
        package.audit(model, data, attacks=[Nettack(target_nodes=[3])])


def test_an_attack_without_labels_says_when_it_has_corrected_a_target(model, data, nodes):
    """With the label of the class that the attack leads to, a wrong target becomes right."""
    attack = GRBCD(target_nodes=nodes[:1], flips=8, knows_labels=False)
    (row,) = package.attack(model, data, attack).nodes.itertuples()
    assert row.prediction != row.clean_prediction
    relabelled = data.clone()
    relabelled.y[row.node] = row.prediction
    with pytest.warns(UserWarning, match="corrected 1 of the 1 targets"):
        assert package.attack(model, relabelled, attack).target_accuracy == 1


def test_so_does_one_on_the_whole_graph_that_has_raised_the_accuracy(model, data):
    attack, relabelled = GRBCD(0.3, iterations=5, knows_labels=False), data.clone()
    nodes = package.attack(model, data, attack).nodes
    relabelled.y[nodes.node.tolist()] = torch.tensor(nodes.prediction.tolist())
    with pytest.warns(UserWarning, match="raised the accuracy from .* to 100.0%"):
        package.attack(model, relabelled, attack)


def test_targets_in_a_users_files_go_by_their_ids(fgnn, data, tmp_path, output_dir):
    """The ids are numbers too, and count down, so that a row's number names another node."""
    ids, folder = [str(59 - row) for row in range(59)] + ["=ada"], tmp_path / "graph"
    folder.mkdir()
    table = pd.DataFrame(data.x.numpy()).add_prefix("x").assign(id=ids, label=data.y.numpy())
    table.to_csv(folder / "nodes.csv", index=False)
    ends = pd.DataFrame(data.edge_index.t().numpy(), columns=["source", "target"])
    ends.map(ids.__getitem__).to_csv(folder / "edges.csv", index=False)
    run = f"run dataset=files dataset.path={folder} model=gcn train.epochs=2 attack=nettack"

    assert "no such node" in fgnn(f"{run} attack.target_nodes=[0]").err
    done = fgnn(f"{run} attack.target_nodes=[3,'=ada'] attack.flips=1")
    assert f"{done.result['metrics']['target_acc']:.2%} of 2, and" in done.out
    assert fgnn("report", output_dir, "--out", tmp_path / "runs.csv").status == 0
    for stored in (output_dir, tmp_path / "runs.csv"):
        found = load_nodes(stored)[["node", "node_id"]]
        assert found.to_numpy().tolist() == [[56, "3"], [59, "=ada"]]
    assert package.load_dataset("files", path=folder).node_ids == ids


def test_in_python_a_text_is_a_files_id_and_a_number_a_row(model, data, nodes):
    named = data.clone()
    named.node_ids = [str(59 - row) for row in range(60)]
    attack = Nettack(target_nodes=[named.node_ids[nodes[0]], nodes[1]], flips=1)
    assert package.attack(model, named, attack).nodes.node.tolist() == nodes[:2]
    with pytest.raises(SettingError, match="'60', which is not among"):
        package.attack(model, named, Nettack(target_nodes=["60"]))


def test_a_node_keeps_its_number_as_its_id_when_others_are_left_out(tmp_path):
    path = torch.stack([torch.arange(2, 41), torch.arange(3, 42)])  # nodes 0 and 1 have no edge
    np.savez(tmp_path / "g.npz", edge_index=path, x=torch.randn(42, 3), y=np.arange(42) % 2)
    dataset = files.load(tmp_path / "g.npz", largest_component=True)
    assert select_targets(Nettack(target_nodes=[2, 41]), dataset, 0).nodes.tolist() == [0, 39]
    with pytest.raises(SettingError, match="no such node"):
        select_targets(Nettack(target_nodes=[1]), dataset, 0)
