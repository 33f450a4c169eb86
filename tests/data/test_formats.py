"""Each format gives the graph that two CSV files give."""

import gzip
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp

from fgnn.data import files
from fgnn.data.files import raw
from fgnn.errors import DataError

N = 8
NODES = pd.DataFrame({"id": range(N), "class": [0, 1] * 4, "a": np.arange(N) / 4, "b": 1})
EDGES = pd.DataFrame({"source": [0, 0, 2, 5], "target": [1, 7, 3, 6], "weight": [1, 2.5, 1, 4]})
A = sp.coo_array((EDGES.weight, (EDGES.source, EDGES.target)), shape=(N, N))
GRAPH = nx.Graph()
GRAPH.add_nodes_from(NODES.set_index("id").to_dict("index").items())
GRAPH.add_weighted_edges_from(EDGES.itertuples(index=False))


def check(dataset):
    assert dataset.graph.pairs.T.tolist() == [[0, 1], [0, 7], [2, 3], [5, 6]]
    assert dataset.graph.pair_weights.tolist() == [1, 2.5, 1, 4]
    assert dataset.graph.dense_x.tolist() == [[i / 4, 1] for i in range(N)]
    assert dataset.labels.tolist() == [0, 1] * 4


def save_tables(folder, suffix):
    method = {"xlsx": "to_excel", "parquet": "to_parquet"}.get(suffix, "to_csv")
    for name, frame in (("nodes", NODES), ("edges", EDGES)):
        getattr(frame, method)(folder / f"{name}.{suffix}")


@pytest.mark.parametrize("suffix", ["csv.gz", "csv.bz2", "csv.xz", "csv.zip", "xlsx", "parquet"])
def test_tables(suffix, tmp_path):
    save_tables(tmp_path, suffix)
    check(files.load(tmp_path))
    path = tmp_path / f"edges.{suffix}"
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(DataError, match=rf"edges\.{suffix} cannot be read as"):
        files.load(tmp_path)


def test_a_workbook_may_hold_both_tables(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "graph.xlsx") as book:
        EDGES.to_excel(book, sheet_name="Edges", index=False, startrow=2, startcol=1)
        NODES.to_excel(book, sheet_name="Nodes", index=False)
    check(files.load(path))


def test_parquet_keeps_its_index_long_ids_and_long_vectors(tmp_path):
    ids, x = 2**60 + np.arange(N), np.random.default_rng(0).random((N, 1500), np.float32)
    labels = pd.array([0, 1] * 3 + [None] * 2, "Int64")
    nodes = pd.DataFrame({"label": labels, "x": list(x)}, pd.Index(ids, name="id"))
    nodes.to_parquet(tmp_path / "nodes.parquet")
    pd.DataFrame({"u": ids[:1], "v": ids[2:3]}).to_parquet(tmp_path / "edges.parquet")
    dataset = files.load(tmp_path)
    assert np.array_equal(dataset.graph.dense_x, x)
    assert dataset.labels.tolist() == [0, 1] * 3 + [-1] * 2
    assert dataset.graph.pairs.tolist() == [[0], [2]]


@pytest.mark.parametrize("suffix", ["graphml", "gml", "gexf", "graphml.gz"])
def test_graph_files(suffix, tmp_path):
    getattr(nx, f"write_{suffix.removesuffix('.gz')}")(GRAPH, path := tmp_path / f"g.{suffix}")
    check(files.load(path))
    assert files.load(path, label_column="class", skip_columns=["a"]).graph.num_features == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_gml_may_have_accents_and_repeated_edges(encoding, tmp_path):
    text = "\n".join(nx.generate_gml(GRAPH)).replace("class 0", 'class "à"')
    text = text.replace("class 1", 'class "é"')[:-1] + "edge [ source 1 target 0 weight 1 ] ]"
    (tmp_path / "g.gml").write_text(text, encoding)
    check(files.load(tmp_path / "g.gml"))


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_a_separator_inside_cells_splits_nothing(suffix, tmp_path):
    NODES.to_csv(tmp_path / "nodes.csv")
    edges = EDGES.set_axis(["u", "v", "w"], axis=1).assign(tags="a;b\tc")
    save = edges.to_excel if suffix == "xlsx" else edges.to_parquet
    save(tmp_path / f"edges.{suffix}", index=False)
    check(files.load(tmp_path, edge_columns=[1, 2, 3]))


def test_graphml_s_defaults_apply(tmp_path):
    graph = GRAPH.copy()
    graph.graph["node_default"] = {"a": 0.75}
    del graph.nodes[3]["a"], graph.edges[0, 1]["weight"]
    nx.write_graphml(graph, tmp_path / "g.graphml")
    check(files.load(tmp_path / "g.graphml"))


def test_xml_reads_no_other_file(tmp_path):
    (other := tmp_path / "other.txt").write_text("1")
    text = "\n".join(nx.generate_graphml(GRAPH)).replace(">1</data>", ">&other;</data>")
    doctype = f'<!DOCTYPE graphml [<!ENTITY other SYSTEM "{other.as_uri()}">]>'
    (tmp_path / "g.graphml").write_text(doctype + text)
    with pytest.raises(DataError, match="undefined entity"):
        files.load(tmp_path / "g.graphml")


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("names", ["Network Attributes Label", "A X gnd"])
def test_matlab(names, packed, tmp_path):
    arrays = A + A.T, sp.csc_array(NODES[["a", "b"]].to_numpy()), NODES[["class"]].to_numpy() + 1
    content = dict(zip(names.split(), arrays, strict=True)) | {"other": np.arange(N) // 4}
    scipy.io.savemat(path := tmp_path / "g.mat", content, do_compression=packed)
    check(files.load(path))
    assert files.load(path, label_column="other").labels.tolist() == [0] * 4 + [1] * 4


@pytest.mark.parametrize("version", ["4", "5"])
def test_matlab_s_one_feature_may_be_a_row(version, tmp_path):
    content = {"A": A, "x": np.arange(N) / 4, "y": [0, 1] * 4}
    scipy.io.savemat(tmp_path / "g.mat", content, format=version)
    assert files.load(tmp_path / "g.mat").graph.dense_x.tolist() == [[i / 4] for i in range(N)]


def test_matlab_s_labels_may_be_a_cell_array(tmp_path):
    labels = np.array(["b", "a a"] * 3 + ["", np.empty((0, 0))], object)
    other = {"notes": np.array([1, "a"], object), "options": {}}
    scipy.io.savemat(tmp_path / "g.mat", {"A": A, "labels": labels} | other)
    assert files.load(tmp_path / "g.mat").labels.tolist() == [1, 0] * 3 + [-1] * 2


def test_matlab_s_hdf5_format_is_named(tmp_path):
    (tmp_path / "g.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM".ljust(400))
    with pytest.raises(DataError, match=r"v7\.3 .* save\(…, '-v7'\)"):
        files.load(tmp_path / "g.mat")


def test_matlab_s_own_numbering_is_doubted(tmp_path, capsys):
    edges = np.array([[1, 2], [2, 3], [3, 4]])
    scipy.io.savemat(tmp_path / "g.mat", {"edges": edges, "y": [0, 1] * 4})
    files.load(tmp_path / "g.mat")
    assert "MATLAB's start at 1" in capsys.readouterr().err


@pytest.mark.parametrize("ids", [range(N), range(1, N + 1), "hgfedcba"])
def test_matrix_market(ids, tmp_path):
    scipy.io.mmwrite(tmp_path / "g.mtx", A + A.T)
    NODES.assign(id=list(ids)).to_csv(tmp_path / "labels.csv")
    check(files.load(tmp_path / "g.mtx", nodes_file="labels.csv"))


def test_a_matrix_goes_by_the_ids_and_needs_labels(tmp_path):
    scipy.io.mmwrite(path := tmp_path / "g.mtx", A)
    NODES[::-1].astype({"id": float}).to_csv(tmp_path / "reversed.csv")
    pairs = files.load(path, nodes_file="reversed.csv").graph.pairs
    assert pairs.T.tolist() == [[0, 7], [1, 2], [4, 5], [6, 7]]
    with pytest.raises(DataError, match="`nodes_file`"):
        files.load(path)
    NODES[1:].to_csv(tmp_path / "short.csv")
    with pytest.raises(DataError, match="each of the 7 nodes"):
        files.load(path, nodes_file="short.csv")


@pytest.mark.parametrize("name", ["g.json", "g.h5", "g.net", "g.rds"])
def test_another_format_is_named_with_a_way_to_convert_it(name, tmp_path):
    (tmp_path / name).write_text("{}")
    with pytest.raises(DataError, match=rf"does not read \{name[1:]} files.*write_graphml"):
        files.load(tmp_path / name)


@pytest.mark.parametrize(
    ("suffix", "module", "extra"),
    [("xlsx", "openpyxl", "excel"), ("parquet", "pyarrow", "parquet")],
)
def test_a_missing_reader_gives_its_install_command(suffix, module, extra, tmp_path, monkeypatch):
    save_tables(tmp_path, suffix)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(DataError, match=rf"pip install 'fgnn\[{extra}\]'"):
        files.load(tmp_path)


def test_the_limits_are_on_the_unpacked_size(tmp_path, monkeypatch):
    for what in ("bytes in a table", "bytes of arrays"):
        monkeypatch.setitem(raw.LIMITS, what, 20_000)
    (tmp_path / "big.csv.gz").write_bytes(gzip.compress(b"0,1\n" * 10_000))
    pd.DataFrame({"id": ["x" * 30_000]}).to_excel(tmp_path / "big.xlsx")
    pd.DataFrame({"id": [0] * 30_000}).to_parquet(tmp_path / "big.parquet")
    pd.DataFrame({"id": ["x" * 1000] * 100}).to_parquet(tmp_path / "big.text.parquet")
    pd.DataFrame([[1]]).to_excel(tmp_path / "big.far.xlsx", startrow=400, startcol=100)
    scipy.io.savemat(tmp_path / "big.mat", {"unused": np.zeros(30_000)}, do_compression=True)
    for path in tmp_path.glob("big.*"):
        assert path.stat().st_size < 20_000
        with pytest.raises(DataError, match="the limit is 20,000"):
            files.load(path, nodes_file=None if path.suffix == ".mat" else path)


def test_a_table_of_labels_is_not_also_its_edges(tmp_path):
    NODES[["id", "class"]].to_excel(path := tmp_path / "labels.xlsx", index=False)
    with pytest.raises(DataError, match="no edges"):
        files.load(path)


def test_parquet_s_numbered_columns_are_no_edge(tmp_path):
    NODES.to_csv(tmp_path / "nodes.csv")
    pd.DataFrame([[2, 3], [4, 5]]).to_parquet(tmp_path / "edges.parquet")
    assert files.load(tmp_path).graph.pairs.T.tolist() == [[2, 3], [4, 5]]
    pd.DataFrame({"source": [2, 4]}).to_parquet(tmp_path / "edges.parquet")
    with pytest.raises(DataError, match="two columns or more"):
        files.load(tmp_path)
