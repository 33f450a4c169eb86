"""Sets of graphs from files, against PyG's reader, and their split."""

import shutil
import zipfile

import pytest
import torch
from torch_geometric.data import InMemoryDataset
from torch_geometric.io import read_tu_data

import fgnn
from fgnn.data import pyg, sources, tu
from fgnn.data.collection import joined
from fgnn.data.splits import split_graphs
from fgnn.errors import DataError, SettingError
from fgnn.graph.fingerprint import fingerprint

TRIANGLE = [(1, 2), (2, 1), (2, 3), (3, 2), (1, 3), (3, 1)]
FILES = {
    "A": [f"{i + 3 * g}, {j + 3 * g}" for g in range(6) for i, j in TRIANGLE],
    "graph_indicator": [g + 1 for g in range(6) for _ in range(3)],
    "graph_labels": [-1, 1] * 3,
    "node_labels": [0, 1, 2] * 6,
    "edge_labels": [0, 0, 1, 1, 0, 0] * 6,
    "node_attributes": [f"{x / 2}, {-x}" for x in range(18)],
}


def written(folder, end="\n", encoding="utf-8", **changes):
    folder.mkdir(parents=True)
    for part, lines in (FILES | changes).items():
        if lines is not None:
            text = "".join(f"{x}{end}" for x in lines)
            (folder / f"my_set_{part}.txt").write_bytes(text.encode(encoding))
    return folder


def by_pyg(folder, name):
    stored = InMemoryDataset()
    stored.data, stored.slices, _ = read_tu_data(str(folder), name)
    return list(stored)


def content(graphs):
    plain = graphs.dense_x, graphs.edge_index, graphs.ptr, *graphs.on_edges.values()
    return fingerprint(*plain)


def test_a_folder_gives_what_pyg_reads(tmp_path):
    folder = written(tmp_path / "set")
    dataset, expected = tu.read(folder), by_pyg(folder, "my_set")
    assert content(dataset.graph) == content(joined(expected))
    assert dataset.labels.tolist() == [int(x.y) for x in expected]
    assert tu.read(folder, attributes=False).graph.num_features == 3


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("MUTAG", (188, 3371, 3721, 7)),
        ("Mutagenicity", (4337, 131488, 133447, 14)),
        ("NCI1", (4110, 122747, 132753, 37)),
        ("PROTEINS", (1113, 43471, 81044, 3)),
    ],
)
def test_a_published_set_has_its_sizes_and_is_pygs(name, sizes, tmp_path):
    dataset = tu.load(name.lower())
    graphs = dataset.graph
    assert (graphs.num_items, graphs.num_nodes, graphs.links.shape[1], graphs.num_features) == sizes
    with zipfile.ZipFile(sources.fetch(sources.TU[name.lower()])) as archive:
        archive.extractall(tmp_path, [x for x in archive.namelist() if "attributes" not in x])
    expected = by_pyg(tmp_path / name, name)
    assert content(graphs) == content(joined(expected))
    assert dataset.labels.tolist() == [int(x.y) for x in expected]


@pytest.mark.parametrize(
    "changes",
    [
        {"end": "\r\n", "encoding": "utf-8-sig"},
        {"end": " \n"},
        {"graph_labels": ["active", "inactive"] * 3 + ["", ""]},
        {"graph_labels": ["0.0", "1.0"] * 3, "node_labels": ["C", "N", "Na"] * 6},
        {"graph_labels": ["NA", "None"] * 3},
        {"A": [x.replace(" ", "") for x in FILES["A"][::2]], "edge_labels": [0, 1, 0] * 6},
    ],
)
def test_files_as_people_save_them_give_the_same_graphs(changes, tmp_path):
    clean, saved = tu.read(written(tmp_path / "a")), written(tmp_path / "b" / "raw", **changes)
    (saved / "._my_set_A.txt").write_bytes(b"\0\5")
    packed = shutil.make_archive(str(tmp_path / "set"), "zip", saved.parent)
    for path in (saved.parent, packed):
        assert tu.read(path).fingerprints == clean.fingerprints


def test_the_nodes_of_a_graph_need_not_be_listed_together(tmp_path):
    backwards = {x: FILES[x][::-1] for x in ("graph_indicator", "node_labels", "node_attributes")}
    edges = [", ".join(str(19 - int(x)) for x in line.split(",")) for line in FILES["A"]]
    graphs = fgnn.load_dataset("tu", path=written(tmp_path / "set", A=edges, **backwards))
    assert [x.x[:, 0].tolist() for x in graphs[:2]] == [[1, 0.5, 0], [2.5, 2, 1.5]]
    assert graphs[0].edge_attr.argmax(1)[(graphs[0].edge_index < 2).all(0)].tolist() == [1, 1]


def test_a_graph_without_nodes_and_a_set_without_features_are_read(tmp_path):
    bare = {"node_labels": None, "node_attributes": None, "graph_labels": [0, 1] * 4}
    graphs = fgnn.load_dataset("tu", path=written(tmp_path / "set", **bare))
    assert [x.num_nodes for x in graphs] == [3] * 6 + [0] * 2
    assert "x" not in graphs[0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"graph_labels": None}, "lacks my_set_graph_labels.txt"),
        ({"graph_labels": [0, 1, "", 1, 0, 1]}, "lacks a value for graph 3"),
        ({"graph_labels": [0, 1, "nan", 1, 0, 1]}, "lacks a value for graph 3"),
        ({"graph_labels": [0, 1, 0, 1, 0]}, "names graph 6"),
        ({"graph_labels": [0.1, 0.7, 0.3, 0.1, 0.7, 0.3]}, "regression"),
        ({"graph_labels": ["label", 0, 1, 0, 1, 0, 1]}, "header"),
        ({"graph_indicator": [x - 1 for x in FILES["graph_indicator"]]}, "Count from 1"),
        ({"A": ["1, 4"], "edge_labels": None}, "Line 1 .* joins nodes of two graphs"),
        ({"A": ["source, target", *FILES["A"]]}, "Line 1 .* 'source'"),
        ({"A": [x.replace(",", "") for x in FILES["A"]]}, "commas"),
        ({"node_labels": [0, 1] * 6}, "12 lines for 18 nodes"),
        ({"node_attributes": ["1, 2"] * 17 + ["1, 2, 3"]}, "line 18"),
        ({"encoding": "utf-16"}, "UTF-8"),
    ],
)
def test_a_fault_is_named(changes, message, tmp_path):
    with pytest.raises(DataError, match=message):
        tu.read(written(tmp_path / "set", **changes))


def test_the_split_is_seeded_and_keeps_each_classs_share():
    labels = torch.tensor([0] * 300 + [1] * 100)
    first, again, other = (split_graphs(labels, seed) for seed in (0, 0, 1))
    counts = [labels[x].bincount().tolist() for x in (first.train, first.val, first.test)]
    assert counts == [[240, 80], [30, 10], [30, 10]]
    assert first.test.tolist() == again.test.tolist() != other.test.tolist()
    with pytest.raises(SettingError, match="Class 1 has 2 of the graphs"):
        split_graphs(labels[:302], 0)


def test_any_pyg_dataset_of_graphs_loads():
    dataset = pyg.load("FakeDataset", num_graphs=30, avg_num_nodes=8, num_classes=2, edge_dim=3)
    assert (dataset.graph.num_items, dataset.generated) == (30, True)
    assert dataset.graph.on_edges["edge_attr"].shape[1] == 3
    with pytest.raises(SettingError, match="largest_component would be ignored"):
        pyg.load("FakeDataset", num_graphs=30, avg_num_nodes=8, largest_component=True)
