"""Encodings, separators and headers, as they are found and as the user overrules them."""

import pandas as pd
import pytest

from fgnn.data import files
from fgnn.errors import DataError, SettingError

N = 30
RING = "".join(f"{i},{(i + 1) % N}\n" for i in range(N))


def labelled(*names):
    return "id,label\n" + "".join(f"{i},{names[i % 2]}\n" for i in range(N))


@pytest.fixture
def load(tmp_path):
    def call(nodes, edges=RING, saved_as="utf-8", **options):
        (tmp_path / "nodes.csv").write_text(nodes, saved_as)
        (tmp_path / "edges.csv").write_text(edges, saved_as)
        return files.load(tmp_path, **options)

    return call


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ("системы", "теория")),
        ("cp1251", ("да", "нет")),
        ("shift_jis", ("システム", "理論")),
        ("shift_jis", ("大阪", "東京")),
        ("gbk", ("理论", "系统")),
        ("gbk", ("体育", "财经")),
        ("cp1252", ("Größe", "Übung")),
        ("cp1252", ("año", "niño")),
    ],
)
def test_class_names_in_a_code_page_are_read_and_the_guess_is_said(encoding, names, load, capsys):
    load(labelled(*names), saved_as=encoding)
    said = capsys.readouterr().err
    assert f"classes: {names[0]!r} (15), {names[1]!r} (15)" in said
    assert "the encoding is guessed" in said


@pytest.mark.parametrize(
    ("encoding", "names"), [("gbk", "狗猫"), ("cp1252", "àé"), ("cp850", "àé")]
)
def test_the_user_s_encoding_overrules_the_guess(encoding, names, load, capsys):
    load(labelled(*names), saved_as=encoding, encoding=encoding)
    said = capsys.readouterr().err
    assert f"classes: {names[0]!r} (15), {names[1]!r} (15)" in said
    assert "guessed" not in said


@pytest.mark.parametrize("encoding", ["utf-8", "no such"])
def test_a_wrong_encoding_is_named(encoding, load):
    with pytest.raises(DataError, match=rf"nodes.csv: .*{encoding}.* `encoding`"):
        load(labelled("да", "нет"), saved_as="cp1251", encoding=encoding)


def test_ids_match_though_the_edges_alone_would_be_guessed_otherwise(load):
    nodes = labelled("théorie", "systèmes").replace("\n0,", "\nà,").replace("\n1,", "\né,")
    assert load(nodes, "à,é\n", "cp1252").graph.pairs.T.tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("key", "separator"), [(":", ":"), ("tab", "\t"), ("space", " "), ("^", "^")]
)
def test_the_user_s_separator_splits_the_cells(key, separator, load):
    nodes, expected = labelled("a;b", "c;d"), load(labelled("a", "b")).fingerprints
    tables = (x.removeprefix("id,label\n").replace(",", separator) for x in (nodes, RING))
    assert load(*tables, separator=key).fingerprints == expected


def test_the_user_says_which_tables_have_a_header(load):
    nodes, edges = labelled("a", "b"), "0,1\n2,3\n"
    assert load(nodes, edges).graph.pairs.T.tolist() == [[0, 1], [2, 3]]
    assert load(nodes, edges, header=["nodes"]).graph.pairs.T.tolist() == [[0, 1], [2, 3]]
    assert load(nodes, edges, header=True).graph.pairs.T.tolist() == [[2, 3]]
    nodes = nodes.replace("id,label", "node,a")
    assert load(nodes, "node,3\n", header=False).node_ids[0] == "node"


@pytest.mark.parametrize("options", [{"header": 0}, {"header": ["links"]}, {"separator": "ab"}])
def test_a_wrong_setting_is_named(options, load):
    with pytest.raises(SettingError, match=next(iter(options))):
        load(labelled("a", "b"), **options)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_a_stored_number_has_no_decimal_mark(suffix, tmp_path):
    nodes = pd.DataFrame({"id": range(N), "label": [0, 1] * 15, "a": 1.234, "b": "2,5"})
    save = nodes.to_excel if suffix == "xlsx" else nodes.to_parquet
    save(tmp_path / f"nodes.{suffix}", index=False)
    (tmp_path / "edges.csv").write_text(RING)
    for decimal in (None, "comma"):
        x = files.load(tmp_path, decimal=decimal).graph.dense_x
        assert x[0].tolist() == pytest.approx([1.234, 2.5])


def test_a_first_edge_beside_an_empty_column_is_no_header(load):
    dataset = load(labelled("a", "b"), ",0,1\n,2,3\n", edge_columns=[2, 3])
    assert dataset.graph.pairs.T.tolist() == [[0, 1], [2, 3]]


def test_a_weight_is_no_vector(load):
    with pytest.raises(DataError, match="line 2: the column 'weight' holds '1 2'"):
        load(labelled("a", "b"), "source,target,weight\n0,1,1 2\n")


def test_a_gml_file_s_encoding_is_guessed_or_given(tmp_path, capsys):
    names = ("системы", "теория")
    nodes = "".join(f'node [ id {i} class "{names[i % 2]}" ]\n' for i in range(N))
    (tmp_path / "g.gml").write_text(f"graph [ {nodes} edge [ source 0 target 1 ] ]", "cp1251")
    for encoding in (None, "cp1251"):
        files.load(tmp_path / "g.gml", encoding=encoding)
        said = capsys.readouterr().err
        assert "'системы' (15)" in said
        assert ("guessed" in said) == (encoding is None)
