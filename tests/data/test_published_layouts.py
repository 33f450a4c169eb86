"""Layouts of well-known datasets: three tables, labels by row, and arrays with other names."""

import ast
import gzip
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
import torch

from fgnn.data import files
from fgnn.errors import DataError, FgnnError

N = 12
RING = np.array([(i, (i + 1) % N) for i in range(N)])
PAIRS = sorted(map(sorted, RING.tolist()))
CLASSES = [0] * 6 + [1] * 6
X = [[i / 4, i % 3] for i in range(N)]
A = sp.csc_array((np.ones(N), RING.T), shape=(N, N))


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def is_ring(dataset):
    return (dataset.graph.pairs.T.tolist(), dataset.labels.tolist()) == (PAIRS, CLASSES)


@pytest.fixture
def load(tmp_path):
    def call(nodes, edges, features=None, **options):
        (tmp_path / "nodes.txt").write_text(nodes)
        (tmp_path / "edges.txt").write_text(edges)
        if features is not None:
            (tmp_path / "x.txt").write_text(features)
            options["features_file"] = "x.txt"
        return files.load(tmp_path, **options)

    return call


NODES = "txId,class\n" + lines(zip(range(100, 100 + N), CLASSES, strict=True))
EDGES = "txId1,txId2\n" + lines(RING + 100)
FEATURES = [[100 + i, *X[i]] for i in (5, 0, 11, 3, 1, 2, 4, 10, 9, 6, 8, 7)]


@pytest.mark.parametrize("header", ["", "txId,a,b\n", "id,0,1\n", "txId,0,1\n", ",0,1\n"])
def test_a_third_table_gives_the_features_by_id(header, load):
    dataset = load(NODES, EDGES, header + lines(FEATURES))
    assert is_ring(dataset)
    assert dataset.graph.dense_x.tolist() == X


def test_a_skipped_number_means_a_column_of_the_features(load):
    dataset = load(NODES, EDGES, lines(FEATURES), skip_columns=[2])
    assert is_ring(dataset)
    assert dataset.graph.dense_x.tolist() == [x[1:] for x in X]


def test_features_follow_those_of_the_nodes_and_hold_no_label_or_split(load):
    nodes = "id,label,own\n" + lines((100 + i, CLASSES[i], 7) for i in range(N))
    parts = ("train", "val", "test")
    rows = ((a, "text", i, b, CLASSES[i - 100], parts[(i - 100) % 3]) for i, a, b in FEATURES)
    dataset = load(nodes, EDGES, "a,name,id,b,label,split\n" + lines(rows), skip_columns=["name"])
    assert dataset.graph.dense_x.tolist() == [[7, *x] for x in X]
    assert dataset.feature_names == ("own", "a", "b")
    assert dataset.split.train.tolist() == [0, 3, 6, 9]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (FEATURES[1:], "x.txt has 11 rows for 12 nodes"),
        ([*FEATURES[1:], FEATURES[1]], "x.txt, line 12: the id '100' is in line 1 too"),
        ([*FEATURES[1:], [99, 0, 0]], "x.txt, line 12: the id '99' is not among"),
        ([*FEATURES[1:], [105, "", 0]], "x.txt, line 12: the column '2' is empty"),
    ],
)
def test_each_node_needs_one_row_of_features(rows, message, load):
    with pytest.raises(DataError, match=message):
        load(NODES, EDGES, lines(rows))


def test_an_unread_table_is_named(load, tmp_path, capsys):
    load(NODES, EDGES, lines(FEATURES))
    assert "left out: nothing" in capsys.readouterr().err
    files.load(tmp_path)
    assert "left out: the tables 'x.txt'" in capsys.readouterr().err


def test_a_workbook_s_third_sheet_is_named_or_read(tmp_path, capsys):
    with pd.ExcelWriter(path := tmp_path / "graph.xlsx") as book:
        pd.DataFrame({"id": range(100, 100 + N), "label": CLASSES}).to_excel(
            book, sheet_name="nodes"
        )
        pd.DataFrame(RING + 100, columns=["u", "v"]).to_excel(book, sheet_name="edges")
        pd.DataFrame(FEATURES, columns=["id", "a", "b"]).to_excel(book, sheet_name="Features")
    files.load(path)
    assert "the tables 'features'" in capsys.readouterr().err
    assert files.load(path, features_file=path).graph.dense_x.tolist() == X


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("header", ["", "label\n", "# the classes\n"])
def test_labels_and_features_may_go_by_row(first, header, load):
    dataset = load(header + lines(zip(CLASSES)), lines(RING + first, ", "), lines(X, ", "))
    assert is_ring(dataset)
    assert dataset.graph.dense_x.tolist() == X


def test_a_wider_table_goes_by_row_on_request(load):
    nodes = "a,b,label\n" + lines([*x, y] for x, y in zip(X, CLASSES, strict=True))
    with pytest.raises(DataError, match="row_from_0 or row_from_1"):
        load(nodes, lines(RING + 1))
    dataset = load(nodes, lines(RING + 1), id_column="row_from_1")
    assert is_ring(dataset)
    assert dataset.graph.dense_x.tolist() == X


def test_the_first_row_s_number_is_not_guessed_at(load):
    labels = lines(zip(CLASSES))
    with pytest.raises(DataError, match="count from 0 or 1"):
        load(labels, "1 2\n")
    assert load(labels, "1 2\n", id_column="row_from_0").graph.pairs.T.tolist() == [[1, 2]]
    assert load(labels, "1 2\n", id_column="row_from_1").graph.pairs.T.tolist() == [[0, 1]]
    with pytest.raises(DataError, match="the source '0' is not among"):
        load(labels, f"0 {N}\n")


def test_an_empty_row_shifts_no_label(load):
    with pytest.raises(DataError, match="line 8: the row above is empty"):
        load("0\n" * 6 + "\n" + "1\n" * 6, lines(RING))
    with pytest.raises(DataError, match="line 3: the row above is empty"):
        load("label\n\n" + lines(zip(CLASSES)), lines(RING))


@pytest.mark.parametrize("edges", [A, A.toarray(), RING, RING.T])
def test_the_edges_array_may_have_any_name(edges, tmp_path):
    scipy.io.savemat(path := tmp_path / "g.mat", {"homo": edges, "net": A @ A, "label": CLASSES})
    with pytest.raises(DataError, match=r"among homo, net, label.*`edge_array`"):
        files.load(path)
    assert is_ring(files.load(path, edge_array="homo"))


def test_a_chosen_array_comes_before_the_usual_one_and_its_weights(tmp_path, capsys):
    usual = {"edge_index": RING[:, ::-1] // 2, "edge_weight": np.arange(N)}
    np.savez(path := tmp_path / "g.npz", other=RING, y=CLASSES, **usual)
    dataset = files.load(path, edge_array="other")
    assert is_ring(dataset)
    assert not dataset.graph.is_weighted
    assert "left out: edge_index, edge_weight" in capsys.readouterr().err


def test_the_labels_may_be_a_column_of_an_array(tmp_path, fgnn):
    info = np.c_[np.arange(N), np.add(CLASSES, 1), np.full(N, 2005)]
    scipy.io.savemat(path := tmp_path / "g.mat", {"A": A, "local_info": info})
    assert is_ring(files.load(path, label_column="local_info:2"))
    run = f"run dataset=files model=gcn dry_run=true dataset.path={path}"
    assert "'1' (6), '2' (6)" in fgnn(run, "dataset.label_column=local_info:2").err
    with pytest.raises(DataError, match="label_column='local_info:1'"):
        files.load(path, label_column="local_info")
    for column in ("0", "4", "x"):
        with pytest.raises(DataError, match="one of its columns, from 1"):
            files.load(path, label_column=f"local_info:{column}")


def test_a_column_of_labels_is_no_feature(tmp_path):
    np.savez(path := tmp_path / "g.npz", edges=RING, x=np.c_[CLASSES, X])
    dataset = files.load(path, label_column="x:1")
    assert is_ring(dataset)
    assert dataset.graph.dense_x.tolist() == X


def test_one_message_settles_all_rare_classes(load):
    nodes = lines([*enumerate(CLASSES), (N, -1), *((i, i) for i in range(20, 35))])
    with pytest.raises(DataError, match="line 14: the label '20' is on only 1") as error:
        load(nodes, lines(RING))
    advised = ast.literal_eval(re.search(r"unlabelled=(\[.*])", str(error.value))[1])
    assert load(nodes, lines(RING), unlabelled=advised).labels.tolist() == CLASSES + [-1] * 16


@pytest.mark.parametrize("header", ["", "node label\n"])
@pytest.mark.parametrize("row", [3, 140])
def test_a_node_with_several_labels_is_named_as_such(header, row, load):
    rows = ([i, 0, 1] if i == row else [i, i % 2] for i in range(150))
    with pytest.raises(DataError, match=rf"line {row + 1 + bool(header)}: .* several labels"):
        load(header + lines(rows, " "), lines(RING))


@pytest.mark.parametrize("name", ["g.pt.zip", "g.zip", "g.pt", "g.pt.gz", "g.npz.gz", "g.mat.gz"])
def test_compressed_arrays_are_to_be_unpacked(name, tmp_path):
    torch.save({"edge_index": torch.tensor(RING), "y": torch.tensor(CLASSES)}, tmp_path / "plain")
    if name.endswith(".gz"):
        (tmp_path / name).write_bytes(gzip.compress((tmp_path / "plain").read_bytes()))
    else:
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.write(tmp_path / "plain", "g.pt")
    with pytest.raises(DataError, match=r"is compressed\. Unpack it"):
        files.load(tmp_path / name)
    assert is_ring(files.load(tmp_path / "plain"))


def test_edge_array_is_not_for_tables(load):
    with pytest.raises(FgnnError, match="`edge_array` is for a file of arrays"):
        load(NODES, EDGES, edge_array="homo")


@pytest.mark.parametrize("key", ["features_file", "encoding", "id_column"])
def test_a_key_for_tables_is_not_dropped_beside_arrays(key, tmp_path):
    np.savez(path := tmp_path / "g.npz", edges=RING, y=CLASSES)
    with pytest.raises(FgnnError, match=f"`{key}` is for tables"):
        files.load(path, **{key: "x"})
