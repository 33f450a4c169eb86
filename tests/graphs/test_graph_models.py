"""fgnn's graph classifiers against PyG's layers, and users' models and data as they write them."""

from functools import partial

import pytest
import torch
import torch_geometric.nn as pyg
import torch_geometric.transforms as T
from torch import nn
from torch.utils.data import Sampler, Subset, SubsetRandomSampler, WeightedRandomSampler
from torch_geometric.data import Batch, Data, InMemoryDataset
from torch_geometric.loader import DataLoader
from torch_geometric.utils import degree, to_dense_batch

import fgnn
from fgnn.attacks import WorstCase
from fgnn.defenses import Defense
from fgnn.errors import SettingError
from fgnn.graph import graphs as batching
from fgnn.models import GCN, GIN, GRAND, MLP, Pooled
from tests.graphs.helpers import BondNet, Net, flipped, logits_for

ONE = WorstCase(flips=1)


@pytest.mark.parametrize("bonds", [0, 2])
def test_gin_is_pygs(bonds, few):
    model, batch = GIN(4, 2, bonds, hidden=8, layers=2).eval(), Batch.from_data_list(few)
    h = batch.x
    for layer in model.encoder.layers:
        conv = (pyg.GINEConv if bonds else pyg.GINConv)(nn.Identity())
        given = [layer.bond(batch.edge_attr)] if bonds else []
        h = layer.mlp(conv(h, batch.edge_index, *given)).relu()
    expected = model.head(pyg.global_add_pool(h, batch.batch))
    torch.testing.assert_close(model(batch), expected)
    by_name = model(batch.x, batch.edge_index, batch.batch, edge_attr=batch.edge_attr)
    torch.testing.assert_close(by_name, expected)
    torch.testing.assert_close(model(few[1]), expected[1:2])


@pytest.mark.parametrize("model", [GCN, partial(GRAND, solver=fgnn.Solver(0.6, 2, 1), hidden=8)])
def test_a_node_model_is_pooled(model, molecules, few):
    trained = fgnn.train(model, molecules, epochs=2)
    batch = Batch.from_data_list(few)
    sums = pyg.global_add_pool(trained.encoder(batch.x, batch.edge_index).relu(), batch.batch)
    assert type(trained) is Pooled
    torch.testing.assert_close(trained(batch), trained.head(sums))


def test_gin_learns_from_the_edges_and_no_flip_moves_the_mlp():
    graphs = fgnn.load_dataset("synthetic_graphs")
    gin, mlp = (fgnn.attack(x, graphs, ONE, epochs=10) for x in (GIN, MLP))
    assert gin.clean_accuracy > 0.85
    assert mlp.accuracy == mlp.clean_accuracy
    assert mlp.graphs.exact.all()
    assert [graphs[x].y for x in gin.graphs.graph] == [x.y for x in fgnn.holdout(graphs)[1]]


def test_training_takes_batches_of_the_training_graphs_and_no_pass_is_large(molecules, monkeypatch):
    monkeypatch.setattr(batching, "PASS_SIZE", 200)
    seen = {True: [], False: []}

    class Watched(Net):
        def forward(self, x, edge_index, batch):
            seen[self.training].append((int(batch.max()) + 1, len(x) + edge_index.shape[1] // 2))
            return super().forward(x, edge_index, batch)

    model = fgnn.train(Watched, (molecules[:100], molecules[100:]), epochs=2, batch_size=25)
    assert [graphs for graphs, _ in seen[True]] == [25] * 8
    fgnn.attack(model, molecules, ONE)
    assert max(size for _, size in seen[False]) < 600  # of 1,400, and the checks' sample has 400


def test_test_labels_do_not_reach_the_training(molecules):
    train, val, test = molecules[:80], molecules[80:100], molecules[100:]
    others = [x.clone().update({"y": 1 - x.y}) for x in test]
    first, second = (
        fgnn.attack(Net, (train, val, x), ONE, epochs=3).graphs for x in (test, others)
    )
    assert first.clean_margin.tolist() == (-second.clean_margin).tolist()


class Leading(Sampler):
    def __init__(self, count):
        self.count = count

    def __iter__(self):
        return iter(torch.randperm(self.count))


class Stored(InMemoryDataset):
    def __init__(self, graphs, transform=None):
        super().__init__(transform=transform)
        self.data, self.slices = self.collate(graphs)


@pytest.mark.parametrize(
    "form",
    [
        tuple,
        iter,
        Stored,
        Batch.from_data_list,
        partial(DataLoader, batch_size=5, shuffle=True, drop_last=True),
        lambda x: list(DataLoader(x, batch_size=5)),
        lambda x: Subset(x[::-1], range(len(x) - 1, -1, -1)),
        lambda x: DataLoader(x + x[:3], sampler=SubsetRandomSampler(range(len(x)))),
        lambda x: DataLoader(x + x[:3], sampler=Leading(len(x))),
        lambda x: DataLoader(x + x[:3], batch_sampler=[[0, 1], range(2, len(x))]),
        lambda x: DataLoader(x + x[:3], sampler=WeightedRandomSampler([1] * len(x) + [0] * 3, 5)),
        lambda x: [g.clone().update({"y": int(g.y)}) for g in x],
        lambda x: [g.clone().update({"y": g.y.float()[None]}) for g in x],
    ],
)
def test_every_form_of_the_graphs_gives_one_result(form, net, few):
    assert fgnn.attack(net, form(few), ONE).graphs.equals(fgnn.attack(net, few, ONE).graphs)


class Styled(nn.Module):
    def __init__(self, net):
        super().__init__()
        self.net = net


class TakesBatch(Styled):
    def forward(self, batch):
        assert batch.num_graphs == len(batch.y) == len(batch.ptr) - 1
        return self.net(batch.x, batch.edge_index, batch.batch).log_softmax(1)


class OwnNames(Styled):
    def forward(self, h, edges, batch_idx, batch_size=None):
        assert batch_size == batch_idx.max() + 1
        return self.net(h, edges, batch_idx), h


class OneLogit(Styled):
    def forward(self, x, edge_index, edge_attr=None, batch=None):
        return self.net(x, edge_index, batch).diff().squeeze()


class Starred(Styled):
    def forward(self, *args):
        return self.net(*args).softmax(1)


@pytest.mark.parametrize("style", [TakesBatch, OwnNames, OneLogit, Starred])
def test_every_style_of_forward_gives_one_result(style, net, few):
    found, expected = (fgnn.attack(x, few, ONE).graphs for x in (style(net), net))
    assert found.fewest_flips.equals(expected.fewest_flips)


class Atoms(nn.Module):
    """As for OGB's molecules: whole numbers for atoms and bonds, and a number for the graph."""

    def __init__(self):
        super().__init__()
        self.atoms, self.bonds = nn.Embedding(4, 8), nn.Embedding(2, 8)
        self.conv, self.head = pyg.GINEConv(nn.Linear(8, 8)), nn.Linear(9, 2)

    def forward(self, data):
        h = self.conv(self.atoms(data.x[:, 0]), data.edge_index, self.bonds(data.edge_attr))
        pooled = pyg.global_mean_pool(h.relu(), data.batch)
        return self.head(torch.cat([pooled, data.charge[:, None]], 1))


def test_whole_numbers_and_a_graphs_own_values_reach_the_model(molecules):
    graphs = [
        Data(x.x.argmax(1, True), x.edge_index, x.edge_attr.argmax(1), x.y, charge=0.1 * (n % 3))
        for n, x in enumerate(molecules)
    ]
    model = fgnn.train(Atoms, graphs, epochs=5)
    result = fgnn.attack(model, graphs[:20], WorstCase(flips=1, changes="both"))
    assert result.accuracy < result.clean_accuracy
    assert logits_for(model, result.data).argmax(1).tolist() == result.graphs.prediction.tolist()


@pytest.mark.parametrize("place", ["argument", "dataset"])
def test_degrees_are_derived_anew_for_each_attacked_graph(place, molecules, few):
    transform = T.OneHotDegree(8)
    bare, tested = (
        [Data(edge_index=x.edge_index, y=x.y, num_nodes=x.num_nodes) for x in part]
        for part in (molecules, few)
    )
    given = {"transform": transform} if place == "argument" else {}
    form = list if given else partial(Stored, transform=transform)
    model = fgnn.train(Net, form(bare), epochs=3, **given)
    result = fgnn.attack(model, form(tested), ONE, metric="auc", **given)
    for graph, margin in zip(few, result.graphs.margin, strict=True):
        others = [graph, *flipped(graph, 1, kinds=1)]
        others = [transform(Data(edge_index=x.edge_index, num_nodes=x.num_nodes)) for x in others]
        margins = logits_for(model, others).diff() * (2 * graph.y - 1)
        assert margin == pytest.approx(float(margins.min()), abs=1e-5)
    assert "x" not in result.data[0]


@pytest.mark.parametrize("derive", [T.OneHotDegree(8), T.LocalDegreeProfile()])
def test_degrees_that_are_stored_in_the_features_are_refused(derive, molecules):
    with pytest.raises(SettingError, match="hold their degrees"):
        fgnn.attack(Net, [derive(x) for x in molecules], ONE)


@pytest.mark.parametrize("model", [Net, BondNet, GIN, GCN])
def test_an_empty_graph_and_a_single_node_are_scored(model, molecules):
    none = {"edge_index": torch.empty(2, 0, dtype=torch.long), "y": torch.tensor([1])}
    single, empty = (Data(x=torch.eye(4)[:n], **none) for n in (1, 0))
    graphs = [empty, *molecules[:30], single, empty]
    trained = fgnn.train(model, graphs, epochs=1)
    rows = fgnn.attack(trained, graphs, WorstCase(flips=2)).graphs.iloc[[0, -2, -1]]
    assert (rows.nodes.tolist(), rows.spent.tolist()) == ([0, 1, 0], [0, 0, 0])
    assert rows.exact.all()
    assert rows.margin.iloc[0] == pytest.approx(rows.margin.iloc[2], abs=1e-5)
    for graph, margin in zip((single, empty), rows.margin[1:], strict=True):
        alone = fgnn.attack(trained, [graph.clone().update({"edge_attr": torch.empty(0, 2)})], ONE)
        assert alone.graphs.margin[0] == pytest.approx(margin, abs=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": torch.ones(5, 3)}, r"graph 7 has .* \[5, 3\], and the graph 0 .* same width"),
        ({"y": None}, "graph 7 has no label"),
        ({"y": torch.tensor([-1])}, "graph 7 has the label -1"),
        ({"y": torch.tensor([torch.nan])}, "graph 7 has the label nan"),
        ({"y": torch.tensor([0.3])}, "graph 7 has the label 0.3.*regression"),
        ({"y": torch.tensor([[0, 1]])}, r"graph 7 has a y of shape \[1, 2\]"),
        ({"x": torch.full((5, 4), torch.nan)}, "graph 7 has .* not finite"),
        ({"edge_attr": None}, "graph 7 has 10 edges and no edge_attr"),
        ({"edge_index": torch.tensor([[0], [5]])}, "graph 7 has 5 nodes, and an edge"),
        (
            {"edge_index": torch.tensor([[0], [1]]), "edge_attr": torch.eye(2)[:1]},
            "graph 7 has an edge in one direction only",
        ),
    ],
)
def test_a_bad_graph_is_named(change, message, net, molecules):
    graph = next(x for x in molecules if x.num_nodes == 5)
    graphs = [*molecules[:7], Data(**graph.to_dict() | change)]
    with pytest.raises(SettingError, match=message):
        fgnn.attack(net, graphs, ONE)
    with pytest.raises(SettingError, match="The test graph 7"):
        fgnn.attack(Net, (molecules[:9], molecules[9:20], graphs), ONE)


class Normalised(Net):
    def forward(self, x, edge_index, batch):
        return super().forward(x - x.mean(0), edge_index, batch)


class Padded(Net):
    def forward(self, x, edge_index, batch):
        return self.head(to_dense_batch(self.conv(x, edge_index), batch)[0].mean(1))


class Unpooled(Net):
    def forward(self, x, edge_index):
        return self.head(self.conv(x, edge_index))


class Unbatched(Unpooled):
    def forward(self, x, edge_index):
        return super().forward(x, edge_index).sum(0, keepdim=True)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Unpooled(), r"shape \[\d+, 2\] for 12 graphs .* a row for each node"),
        (GCN(4, 2), "GCN returns a row for each node"),
        (Unbatched(), r"shape \[1, 2\] for 12 graphs.*batch"),
        (Normalised(), "depends on the other graphs in its batch"),
        (Padded(), "mask the padding"),
    ],
)
def test_a_model_that_does_not_answer_for_each_graph_is_refused(model, message, few):
    with pytest.raises(SettingError, match=message):
        fgnn.attack(model, few, ONE)


class Convolved(Net):
    def __init__(self, cached):
        super().__init__()
        self.conv = pyg.GCNConv(4, 16, cached=cached)


def test_a_cached_layer_meets_each_attacked_graph(molecules, few):
    plain, cached = fgnn.train(partial(Convolved, False), molecules, epochs=5), Convolved(True)
    cached.load_state_dict(plain.state_dict())
    found, expected = (fgnn.attack(x, few, ONE).graphs for x in (cached, plain))
    assert found.equals(expected)


class WithoutEdges(Defense):
    def transform(self, graph):
        return fgnn.Graph.from_edges(graph.x, graph.edge_index[:, :0])


def test_a_users_filter_stays_with_the_model(molecules, few):
    with pytest.warns(UserWarning, match="deleted every edge"):
        model = fgnn.train(BondNet, molecules, epochs=2, defense=WithoutEdges())
    with pytest.warns(UserWarning, match="deleted every edge"):
        result = fgnn.attack(model, few, ONE)
    assert result.perturbation["spent"] == 0
    assert logits_for(model, few).argmax(1).tolist() == result.graphs.prediction.tolist()


def test_a_collate_function_that_changes_the_graphs_is_refused(net, few):
    def doubled(graphs):
        batch = Batch.from_data_list(graphs)
        return batch.update({"x": 2 * batch.x})

    with pytest.raises(SettingError, match="collate_fn changes"):
        fgnn.attack(net, torch.utils.data.DataLoader(few, collate_fn=doubled), ONE)


class Selecting(Net):
    def __init__(self):
        super().__init__()
        self.pool = pyg.TopKPooling(4, 0.6)

    def forward(self, x, edge_index, batch):
        x, edge_index, _, batch, *_ = self.pool(x, edge_index, batch=batch)
        return super().forward(x, edge_index, batch)


def test_ties_in_a_pooling_do_not_depend_on_the_batch(molecules):
    model = Selecting()
    many, some = (fgnn.attack(model, x, ONE).graphs for x in (molecules[:40], molecules[30:40]))
    assert many.clean_margin[30:].tolist() == pytest.approx(some.clean_margin.tolist(), abs=1e-5)


class Rooted(Net):
    def forward(self, x, edge_index, root_index):
        return self.head(self.conv(x, edge_index)[root_index])


def test_a_pointer_to_a_node_follows_its_graph(few):
    model, graphs = Rooted(), [x.clone().update({"root_index": torch.tensor([2])}) for x in few]
    batch = Batch.from_data_list(graphs)
    margins = model(batch.x, batch.edge_index, batch.root_index).diff()[:, 0] * (2 * batch.y - 1)
    found = fgnn.attack(model, graphs, ONE).graphs.clean_margin
    assert found.tolist() == pytest.approx(margins.tolist(), abs=1e-5)


class Prenormalised(Net):
    def forward(self, x, edge_index, batch, norm):
        return super().forward(
            x.index_add(0, edge_index[1], norm[:, None] * x[edge_index[0]]), edge_index, batch
        )


def test_a_stored_normalisation_is_refused(molecules):
    graphs = [x.clone() for x in molecules[:20]]
    for graph in graphs:
        graph.norm = degree(graph.edge_index[0])[graph.edge_index].prod(0).rsqrt()
    with pytest.raises(SettingError, match="norm is normalised by the degrees"):
        fgnn.attack(Prenormalised(), graphs, ONE)
