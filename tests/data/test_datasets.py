import pytest
import torch

from fgnn.data import published
from fgnn.data.dataset import Dataset
from fgnn.data.splits import Split, stratified_split
from fgnn.data.synthetic import generate
from fgnn.errors import SettingError
from fgnn.graph import Graph, SparseMatrix


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "sizes", "split"),
    [
        ("cora", (2485, 5069, 1433, 7), (247, 249, 1988)),
        ("citeseer", (2110, 3668, 3703, 6), (210, 211, 1688)),
        ("cora_ml", (2810, 7981, 2879, 7), (280, 282, 2248)),
        ("polblogs", (1222, 16714, 1490, 2), (121, 123, 978)),
        ("pubmed", (19717, 44324, 500, 3), (1971, 1972, 15774)),
    ],
)
def test_published_graphs(name, sizes, split):
    dataset = published.load(name)
    graph = dataset.graph
    assert (graph.num_nodes, graph.pairs.shape[1], graph.num_features, dataset.num_classes) == sizes
    assert tuple(len(nodes) for nodes in vars(dataset.split).values()) == split
    assert graph.edge_index.shape[1] == 2 * sizes[1]
    assert isinstance(graph.x, SparseMatrix)


@pytest.mark.real_data
def test_split_seed_zero_draws_a_split_of_its_own():
    stored, drawn = published.load("cora"), published.load("cora", split_seed=0)
    assert (stored.published, drawn.published) == ("cora", None)
    assert stored.fingerprints["split"] != drawn.fingerprints["split"]


def test_generated_graph_has_the_asked_shape():
    dataset = generate(nodes=301, edges=1000, features=77, classes=3, homophily=0.75)
    (i, j), labels = dataset.graph.pairs, dataset.labels
    assert dataset.graph.x.shape == (301, 77)
    assert dataset.graph.pairs.unique(dim=1).shape == (2, 1000)
    assert (labels[i] == labels[j]).sum() == 750
    assert dataset.graph.x.values.unique().tolist() == [1]
    assert dataset.generated


def test_graph_and_split_have_independent_seeds():
    base = generate(100).fingerprints
    assert generate(100).fingerprints == base
    assert generate(100, graph_seed=1).fingerprints["data"] != base["data"]
    resplit = generate(100, split_seed=1).fingerprints
    assert (resplit["data"] == base["data"], resplit["split"] == base["split"]) == (True, False)


def test_split_is_stratified_and_covers_every_node():
    labels = torch.tensor([0] * 100 + [1] * 50 + [2] * 3)
    parts = vars(stratified_split(labels, 0)).values()
    assert [labels[x].bincount().tolist() for x in parts] == [[10, 5, 1], [10, 5, 1], [80, 40, 1]]


@pytest.mark.parametrize(
    "options", [{"nodes": 5}, {"nodes": 10**12}, {"nodes": 20, "edges": 150}, {"homophily": 2}]
)
def test_impossible_graphs_are_refused(options):
    with pytest.raises(SettingError, match=f"(^|`){next(iter(options))}[=`]"):
        generate(**options)


def dataset_with(edges=((0, 1), (1, 0)), weights=None, labels=(0, 1, 0, -1), test=(2,)):
    weights = weights and torch.tensor(weights)
    graph = Graph.from_edges(torch.eye(4), torch.tensor(edges).t(), weights)
    split = Split(torch.tensor([0]), torch.tensor([1]), torch.tensor(test))
    return Dataset(graph, torch.tensor(labels), split)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"edges": [(0, 1), (1, 2), (2, 0)]}, "one direction only"),
        ({"edges": [(0, 1), (1, 0), (2, 2)]}, "self-loops"),
        ({"edges": [(0, 1), (1, 0)] * 2}, "repeated edges"),
        ({"weights": [1.0, 2.0]}, "weigh differently"),
        ({"labels": [0, 1, 0]}, "each of the 4 nodes"),
        ({"labels": [0.0, 1.0, 0.0, 1.0]}, "torch.long"),
        ({"test": [3]}, "test node that is unlabelled"),
        ({"test": [4]}, "not in the graph"),
        ({"test": [-2]}, "not in the graph"),
        ({"test": [False, False, True, False]}, "mask.nonzero"),
    ],
)
def test_a_dataset_that_would_give_wrong_numbers_is_refused(change, message):
    assert dataset_with().num_classes == 2
    with pytest.raises(SettingError, match=message):
        dataset_with(**change)
