import os
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch_geometric.data import Data, HeteroData, InMemoryDataset
from torch_geometric.datasets import KarateClub
from torch_geometric.transforms import ToUndirected

from fgnn.data import files, published, pyg
from fgnn.data.files import raw
from fgnn.data.matrices import to_scipy
from fgnn.data.synthetic import generate
from fgnn.errors import DataError, FgnnError

BASE = generate(nodes=60, features=64, classes=3)
FIXED = replace(BASE, fixed_split=True)
X, EDGES, Y = BASE.graph.dense_x.numpy(), BASE.graph.edge_index.numpy(), BASE.labels.numpy()
A = to_scipy(BASE.graph.adjacency)
PLAIN = {"x": X, "edge_index": EDGES, "y": Y}
PARTS = {part: nodes.numpy() for part, nodes in vars(BASE.split).items()}
MASKS = {f"{part}_mask": np.isin(np.arange(60), nodes) for part, nodes in PARTS.items()}


def csr(name, matrix):
    matrix = sp.csr_array(matrix)
    return {name + key: getattr(matrix, key) for key in ("data", "indices", "indptr", "shape")}


def tensors(arrays):
    return {key: torch.from_numpy(value) for key, value in arrays.items()}


@pytest.fixture
def load(tmp_path):
    """Arrays go into an npz file, and anything else through `torch.save`."""

    def call(content, **options):
        path = tmp_path / "graph.bin"
        with path.open("wb") as file:
            if isinstance(content, dict) and not any(map(torch.is_tensor, content.values())):
                np.savez_compressed(file, **content)
            else:
                torch.save(content, file)
        return files.load(path, **options)

    return call


LAYOUTS = {
    "plain": PLAIN,
    "deeprobust": csr("adj_", A) | csr("attr_", X) | {"labels": Y, "names": np.array([{}])},
    "gnn-benchmark": csr("adj_matrix.", sp.triu(A)) | {"attr_matrix": X, "labels": Y},
    "one-hot": {"adj": A.toarray(), "features": X > 0, "labels": np.eye(3)[Y]},
    "edge list": {"X": X.astype(np.float16), "edges": EDGES.T * 1.0, "Y": Y[:, None] + 1.0},
    "text labels": PLAIN | {"y": np.array(["a", "b", "c"])[Y]},
    "repeats and loops": PLAIN | {"edge_index": np.c_[EDGES, EDGES[:, :9], [3, 3]].astype("u1")},
    "Data": Data(**tensors(PLAIN), note="text"),
    "Data of NumPy": Data(**PLAIN),
    "sparse Data": Data(**tensors(PLAIN) | {"x": torch.from_numpy(X).to_sparse()}),
    "transformed Data": ToUndirected()(Data(**tensors(PLAIN))).sort(),
    "dictionary": tensors(PLAIN),
    "list": [Data(**tensors(PLAIN))],
    "processed": (tensors(PLAIN), None, Data),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_graph(layout, load):
    dataset = load(LAYOUTS[layout])
    assert (dataset.fingerprints, dataset.fixed_split) == (BASE.fingerprints, False)


@pytest.mark.parametrize(
    "split",
    [
        MASKS,
        {key: mask.astype(int) for key, mask in MASKS.items()},
        {f"idx_{part}": nodes for part, nodes in PARTS.items()},
        {f" {key.replace('_', ' ').title()} ": mask for key, mask in MASKS.items()},
        {key.replace("_m", "M"): mask for key, mask in MASKS.items()},
    ],
)
def test_a_stored_split_is_kept(split, load):
    dataset = load(PLAIN | split)
    assert (dataset.fingerprints, dataset.fixed_split) == (FIXED.fingerprints, True)


@pytest.mark.parametrize("axis", [0, 1])
def test_one_of_several_splits_is_chosen(axis, load):
    train, val = MASKS["train_mask"], MASKS["val_mask"]
    several = {"train_mask": np.stack([val, train], axis), "val_mask": np.stack([train, val], axis)}
    assert load(PLAIN | MASKS | several, split_index=1).fingerprints == FIXED.fingerprints
    assert torch.equal(load(PLAIN | MASKS | several).split.train, BASE.split.val)
    with pytest.raises(FgnnError, match="splits 0 to 1"):
        load(PLAIN | MASKS | several, split_index=2)


def test_weights_are_kept_from_a_list_and_from_a_matrix(load):
    weights = EDGES.sum(0)
    matrix = sp.csr_array((weights, tuple(EDGES)), shape=(60, 60))
    layouts = [csr("adj_", x) | {"y": Y} for x in (matrix, sp.triu(matrix))]
    for content in (PLAIN | {"edge_weight": weights}, *layouts):
        assert np.array_equal(load(content).graph.adjacency.to_dense(), matrix.toarray())


def test_a_directed_matrix_of_whole_numbers_counts_links(load, capsys):
    counts = {"adj": (A + sp.triu(A)).toarray(), "x": X, "y": Y}
    assert load(counts).fingerprints == BASE.fingerprints
    assert "link counts" in capsys.readouterr().err
    assert set(load(counts, weights="sum").graph.pair_weights.tolist()) == {3}
    with pytest.raises(DataError, match="Set `weights`"):
        load(counts | {"adj": counts["adj"] / 2})


def test_nan_is_no_label_whatever_else_is_none(load):
    y = np.r_[[np.nan] * 3, [9] * 3, Y[6:]]
    assert load(PLAIN | {"y": y}, unlabelled=[9]).labels.tolist() == [-1] * 6 + Y[6:].tolist()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"edge_index": EDGES + 1}, "edge_index names the node 60"),
        ({"edge_index": EDGES - 1}, "names the node -1"),
        ({"edge_index": EDGES[0]}, r"edge_index has shape \[300\]"),
        ({"edge_index": None}, "no edges found among x, y"),
        ({"y": None}, "no labels found"),
        ({"y": Y + 0.5}, "at node 0. Give classes"),
        ({"y": np.ones((60, 3))}, "one class"),
        ({"y": np.r_[Y[:-1], 7]}, "node 59: the label '7' is on only 1"),
        ({"y": Y % 2 * 2 - 1}, r"'-1' means no label.*unlabelled=\[\]"),
        ({"x": X[1:]}, r"x has shape \[59, 64\]. Give a row for each of the 60 labels"),
        ({"x": np.where(np.arange(60)[:, None] == 4, np.nan, X)}, "node 4: feature 0 is nan"),
        ({"x": X.astype(str)}, "x is <U.* array of numbers"),
        ({"edge_weight": np.ones(5)}, "one weight for each of the 300"),
        (MASKS | {"val_mask": MASKS["train_mask"]}, "is in train and val"),
        (MASKS | {"val_mask": None}, "no labelled val node"),
        ({"x": None} | csr("attr_", X) | {"attr_shape": (60, 5)}, "attr cannot be read .* < 5"),
        ({"x": None} | csr("attr_", X) | {"attr_data": None}, "attr_data is missing"),
    ],
)
def test_a_fault_is_named(change, message, load):
    with pytest.raises(DataError, match=rf"graph\.bin.*{message}"):
        load({key: value for key, value in (PLAIN | change).items() if value is not None})


class Marker:
    """Unpickling it would make a folder."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_no_code_in_a_file_is_run(load, tmp_path):
    marker = Marker(tmp_path / "ran")
    for content in (PLAIN | {"x": np.array([marker])}, Data(**tensors(PLAIN), extra=marker)):
        with pytest.raises(DataError, match=r"could run code|neither"):
            load(content)
    (tmp_path / "graph.npz").write_bytes(pickle.dumps(marker))
    with pytest.raises(DataError, match=r"could run code|neither"):
        files.load(tmp_path / "graph.npz")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("content", [HeteroData(), [Data(), Data()], torch.ones(3)])
def test_what_is_not_one_graph_is_refused(content, load):
    with pytest.raises(DataError, match="one graph"):
        load(content)


@pytest.mark.parametrize("layout", ["plain", "Data"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_cut_file_is_refused(layout, kept, load, tmp_path):
    load(LAYOUTS[layout])
    path = tmp_path / "graph.bin"
    os.truncate(path, int(kept * path.stat().st_size))
    with pytest.raises(DataError, match="damaged"):
        files.load(path)


def test_the_limit_is_on_the_unpacked_size(load, monkeypatch):
    monkeypatch.setitem(raw.LIMITS, "bytes of arrays", 100_000)
    wide = Data(**tensors(PLAIN) | {"x": torch.ones(1).expand(60, 9000)})
    for content in (PLAIN | {"x": np.zeros((60, 9000))}, wide):
        with pytest.raises(DataError, match="the limit is 100,000"):
            load(content)


@pytest.mark.real_data
@pytest.mark.parametrize("name", ["cora", "citeseer", "cora_ml", "polblogs"])
def test_the_published_files_give_the_published_graphs(name):
    path = Path(os.environ["FGNN_DATA"], "gnn-meta-attack", f"{name}.npz")
    dataset = files.load(path, largest_component=True, split_seed=3)
    assert dataset.fingerprints == published.load(name, 3).fingerprints


def test_pyg_karate_club():
    dataset, theirs = pyg.load("KarateClub"), KarateClub()[0]
    assert sorted(dataset.graph.edge_index.T.tolist()) == sorted(theirs.edge_index.T.tolist())
    assert torch.equal(dataset.labels, theirs.y)
    assert not dataset.fixed_split  # it has only a train_mask
    assert not dataset.generated


def test_a_drawn_pyg_graph_is_the_same_each_time_and_is_marked():
    first = pyg.load("FakeDataset", avg_num_nodes=100, num_classes=3)
    torch.manual_seed(1)
    assert pyg.load("FakeDataset", avg_num_nodes=100, num_classes=3).fingerprints == (
        first.fingerprints
    )
    assert first.generated


@pytest.mark.real_data
def test_pyg_planetoid_keeps_its_public_split(tmp_path, monkeypatch):
    monkeypatch.setattr("torch_geometric.datasets.Planetoid.url", "http://127.0.0.1:9")
    shutil.copytree(Path(os.environ["FGNN_DATA"], "planetoid"), tmp_path / "Cora" / "raw")
    dataset = pyg.load("Planetoid/Cora", root=tmp_path)
    assert (dataset.graph.num_nodes, dataset.graph.pairs.shape[1]) == (2708, 5278)
    assert [len(nodes) for nodes in vars(dataset.split).values()] == [140, 500, 1000]
    assert dataset.fixed_split


@pytest.mark.filterwarnings("error:Weights only load failed")
def test_an_interrupted_or_damaged_pyg_folder_is_filled_again(monkeypatch):
    attempts = []

    class Stored(InMemoryDataset):
        processed_file_names = "data.pt"

        def __init__(self, root):
            super().__init__(root, log=False)
            self.load(self.processed_paths[0])

        def process(self):
            attempts.append(Path(self.processed_paths[0]).write_text("half"))
            if len(attempts) == 1:
                raise OSError("cut short")
            self.save([Data(**tensors(PLAIN))], self.processed_paths[0])

    monkeypatch.setattr("torch_geometric.datasets.Stored", Stored, raising=False)
    with pytest.raises(DataError, match="cut short"):
        pyg.load("Stored")
    assert pyg.load("Stored").fingerprints == pyg.load("Stored").fingerprints == BASE.fingerprints
    assert len(attempts) == 2
    (processed,) = Path(os.environ["FGNN_CACHE"]).rglob("data.pt")
    os.truncate(processed, 500)
    assert (pyg.load("Stored").fingerprints, len(attempts)) == (BASE.fingerprints, 3)


@pytest.mark.parametrize(
    ("source", "arguments", "message"),
    [
        ("KarateKlub", {}, "Did you mean KarateClub"),
        ("Planetoid", {}, "'name'.*follows a slash"),
        ("KarateClub", {"colour": 1}, "colour"),
        ("KarateClub", {"root": "here"}, "keeps no files"),
        ("FakeDataset", {"num_graphs": 2, "avg_num_nodes": 20}, "Give more graphs"),
        ("FakeHeteroDataset", {"avg_num_nodes": 20}, "one kind of node"),
    ],
)
def test_a_wrong_pyg_source_is_named(source, arguments, message):
    with pytest.raises(FgnnError, match=message):
        pyg.load(source, **arguments)
