"""The attacked nodes are new to the model: `fgnn.holdout` and `protocol=holdout`."""

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv
from torch_geometric.transforms import ToSparseTensor

import fgnn as package
from fgnn.attacks import RandomFlips
from fgnn.data.convert import from_data
from fgnn.data.holdout import hold_out
from fgnn.errors import NotApplicableError, SettingError
from fgnn.evaluation.compatibility import NeedsAllNodesError
from fgnn.models import GCN
from fgnn.results.runs import Run

NODES, QUICK = 200, {"epochs": 8, "lr": 0.05}
RUN = "run dataset.nodes=200 dataset.features=16 model=gcn train.epochs=8 train.lr=0.05"


@pytest.fixture
def data():
    return package.load_dataset("synthetic", nodes=NODES, features=16)


class Positional(nn.Module):
    """With `sliced` it runs on any smaller graph, and gives its nodes the wrong rows."""

    def __init__(self, features, classes, sliced):
        super().__init__()
        self.conv, self.sliced = GCNConv(features, classes), sliced
        self.own = nn.Parameter(torch.randn(NODES, classes))

    def forward(self, x, edge_index):
        return self.conv(x, edge_index) + (self.own[: len(x)] if self.sliced else self.own)


class Watching(nn.Module):
    steps = ()

    def __init__(self, features, classes):
        super().__init__()
        self.conv = GCNConv(features, classes)

    def forward(self, data):
        if self.training:
            Watching.steps += (data,)
        return self.conv(data.x, data.edge_index)


def test_targets_are_a_tenth_of_the_graph_with_each_class_in_its_share(data):
    test = data.test_mask.nonzero().flatten()
    data.y[test] = torch.tensor([0] * 112 + [1] * 39 + [2] * 8 + [3])
    drawn = [package.holdout(data, seed)[1] for seed in (0, 0, 1)]
    for whole in drawn:
        assert whole.y[whole.test_mask].bincount().tolist() == [13, 5, 1, 1]
        assert data.test_mask[whole.test_mask].all()
        assert package.holdout(whole, seed=7)[1].test_mask.equal(whole.test_mask)
    assert [x.test_mask.equal(drawn[0].test_mask) for x in drawn] == [True, True, False]
    assert data.test_mask.sum() == len(test)


def test_the_training_graph_keeps_every_attribute_and_no_test_label(data):
    source, target = data.edge_index
    data.edge_attr, data.pos = torch.stack([source, target], 1), torch.arange(NODES)[:, None]
    data.names, data.ages, data.title = list(map(str, range(NODES))), np.arange(NODES), "mine"
    data.cited_index, data.adj = data.edge_index[:, ::2], torch.rand(NODES, NODES)
    data.train_mask = data.train_mask.nonzero().flatten()
    training, whole = package.holdout(data)
    rows = training.n_id
    assert rows.equal((~whole.test_mask).nonzero().flatten())
    assert set(training.keys()) == {*data.keys(), "n_id"}
    for name in ("edge_index", "cited_index"):
        assert rows[training[name]].equal(data[name][:, ~whole.test_mask[data[name]].any(0)])
    assert training.edge_attr.T.equal(rows[training.edge_index])
    assert training.adj.equal(data.adj[rows][:, rows])
    assert training.x.equal(data.x[rows])
    assert list(map(int, training.names)) == list(training.ages) == training.pos[:, 0].tolist()
    assert rows[training.train_mask].equal(data.train_mask)
    is_known = training.train_mask | training.val_mask
    assert training.y.equal(torch.where(is_known, data.y[rows], -1))
    assert (training.title, training.test_mask.any()) == ("mine", False)
    training.x.zero_(), whole.x.zero_()
    assert data.x.any()


def test_a_sparse_adjacency_and_the_users_own_ids_survive(data):
    plain = package.holdout(data)[0]
    data.n_id = 1000 + torch.arange(NODES)
    training = package.holdout(ToSparseTensor()(data))[0]
    assert training.adj_t.layout == torch.sparse_csr
    assert training.adj_t.to_dense().nonzero().T.flip(0).equal(plain.edge_index)
    assert training.n_id.equal(1000 + plain.n_id)


def test_training_sees_neither_a_target_nor_its_edges(data, monkeypatch):
    monkeypatch.setattr(Watching, "steps", ())
    result = package.attack(Watching, data, RandomFlips(0.1), protocol="holdout", seed=3, epochs=2)
    training, whole = package.holdout(data, seed=3)
    assert Watching.steps[-1].x.equal(training.x)
    assert Watching.steps[-1].edge_index.equal(training.edge_index)
    assert result.data.test_mask.equal(whole.test_mask)
    assert list(result.nodes.node) == whole.test_mask.nonzero().flatten().tolist()


def test_the_function_the_argument_and_the_key_agree(data, fgnn):
    attack = RandomFlips(0.5)
    at_once = package.attack(GCN, data, attack, protocol="holdout", seed=1, **QUICK)
    training, whole = package.holdout(data, seed=1)
    by_hand = package.attack(package.train(GCN, training, seed=1, **QUICK), whole, attack, seed=1)
    assert by_hand.nodes.equals(at_once.nodes)
    done = fgnn(f"{RUN} protocol=holdout attack=random attack.rate=0.5 seed=1")
    assert Run(done.result).value("test") == at_once.score


def test_seeds_have_their_own_targets_and_share_a_cell_and_a_floor(fgnn, output_dir, tmp_path):
    runs = list(map(Run, fgnn(f"{RUN} -m protocol=holdout seed=0,1").results))
    assert runs[0].graph_and_split != runs[1].graph_and_split
    assert runs[0].cell_settings == runs[1].cell_settings
    export = tmp_path / "runs.csv"
    export.write_text(fgnn("report --format csv", output_dir).out)
    floor = 50 * sum(x.value("floor_acc") for x in runs)
    for source in (output_dir, export):
        assert f"{floor:.2f} on synthetic" in fgnn("report --format md", source).out


def test_a_users_split_is_the_same_data_under_every_seed(data):
    dataset = from_data(data)
    found = {hold_out(dataset, seed).fingerprints["data"] for seed in (0, 1)}
    assert found == {dataset.fingerprints["data"]}


def test_validation_targets_leave_some_to_validate_and_no_test_label(data):
    dataset = from_data(data)
    held = hold_out(dataset, 0, "val")
    assert len(held.split.test) == len(held.split.val) == 10
    assert torch.cat([held.split.val, held.split.test]).sort().values.equal(dataset.split.val)
    assert (held.labels[data.test_mask] == -1).all()
    assert not held.graph.attributes.nodes["y"][held.split.test].any()


@pytest.mark.parametrize("sliced", [False, True])
def test_a_parameter_for_each_node_is_refused_clearly(data, sliced):
    def build(features, classes):
        return Positional(features, classes, sliced)

    with pytest.raises(NeedsAllNodesError, match="Positional has parameters for each node"):
        package.attack(build, data, RandomFlips(0.1), protocol="holdout", epochs=2)


def test_a_weight_for_each_identity_feature_is_no_such_parameter(data):
    data.x = torch.eye(NODES)
    result = package.attack(Watching, data, RandomFlips(0.1), protocol="holdout", epochs=2)
    assert len(result.nodes) == NODES // 10


def test_what_cannot_be_hidden_is_refused(data):
    with pytest.raises(SettingError, match=r"fgnn\.holdout\(data\)"):
        package.attack(GCN(16, 4), data, RandomFlips(0.1), protocol="holdout")
    masks = {f"{x}_mask": torch.tensor([i]) for i, x in enumerate(("train", "val", "test"))}
    tiny = Data(torch.eye(5), torch.tensor([[0, 1], [1, 0]]), y=torch.arange(5) % 2, **masks)
    with pytest.raises(NotApplicableError, match="at least 10 nodes"):
        package.holdout(tiny)


@pytest.mark.parametrize(("trained", "is_doubted"), [("evasion", True), ("holdout", False)])
def test_a_checkpoint_that_has_seen_the_targets_is_marked(fgnn, output_dir, trained, is_doubted):
    fgnn(f"{RUN} protocol={trained} save.model=true")
    (folder,) = (output_dir / "runs").iterdir()
    command = "run dataset.nodes=200 dataset.features=16 model=gcn protocol=holdout"
    done = fgnn(command, f"model.checkpoint='{folder}'")
    assert (done.status, "may have seen the targets" in done.err) == (0, is_doubted)


def test_both_graphs_keep_the_ids_by_which_an_attacker_names_its_nodes(data):
    data.node_ids = [str(NODES - 1 - row) for row in range(NODES)]
    training, whole = package.holdout(data)
    assert training.node_ids == [data.node_ids[row] for row in training.n_id]
    attack = RandomFlips(0.02, only="additions", controlled_nodes=["0"])
    attacked = package.attack(GCN, whole, attack, epochs=1).data
    gained = attacked.edge_index[0].bincount() - data.edge_index[0].bincount()
    assert gained.argmax() == NODES - 1
