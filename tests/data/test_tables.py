import unicodedata

import pytest
import torch

from fgnn.data import files
from fgnn.data.files import raw
from fgnn.errors import DataError, FgnnError

NODES = """id,label,split,age,score
007,théorie,train,31,0.5
7,systems,train,1200,-1.25
NA,théorie,val,45,0
Zoë B,systems,val,28,2
e,théorie,test,3,1e-3
f,systems,test,0,4
g,,,1,1
"""
EDGES = """source,target,weight
007,7,2
NA,Zoë B,0.5
e,007,1
f,g,1.5
"""


@pytest.fixture
def load(tmp_path):
    def call(nodes=NODES, edges=EDGES, **options):
        for name, text in (("nodes.csv", nodes), ("edges.csv", edges)):
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return files.load(tmp_path, **options)

    return call


def test_a_clean_folder_gives_what_it_says(load):
    dataset = load()
    assert dataset.graph.pairs.T.tolist() == [[0, 1], [0, 4], [2, 3], [5, 6]]
    assert dataset.graph.pair_weights.tolist() == [2, 1, 0.5, 1.5]
    x = [[31, 1200, 45, 28, 3, 0, 1], [0.5, -1.25, 0, 2, 1e-3, 4, 1]]
    assert torch.equal(dataset.graph.dense_x.T, torch.tensor(x))
    assert dataset.labels.tolist() == [1, 0, 1, 0, 1, 0, -1]
    assert [part.tolist() for part in vars(dataset.split).values()] == [[0, 1], [2, 3], [4, 5]]
    assert dataset.fixed_split


def each_row(change):
    return lambda text: "".join(change(x.split(",")) + "\n" for x in text.splitlines())


def header(change):
    return lambda text: change(text[: text.index("\n")]) + text[text.index("\n") :]


FORMS = {
    "semicolons": lambda x: x.replace(",", ";"),
    "decimal commas": lambda x: x.replace(",", ";").replace(".", ","),
    "quoted decimal commas": each_row(
        lambda row: ",".join(f'"{x}"' for x in row).replace(".", ",")
    ),
    "thousands": lambda x: x.replace("1200", '"1,200.0"'),
    "tabs": lambda x: x.replace(",", "\t"),
    "byte-order mark": lambda x: x.encode("utf-8-sig"),
    "utf-16": lambda x: x.encode("utf-16"),
    "utf-16 without a mark": lambda x: x.encode("utf-16-le"),
    "cp1252": lambda x: x.encode("cp1252"),
    "decomposed accents": lambda x: unicodedata.normalize("NFD", x),
    "minus sign": lambda x: x.replace(",-", ",−"),
    "crlf": lambda x: x.replace("\n", "\r\n"),
    "cr": lambda x: x.replace("\n", "\r"),
    "header case": header(lambda x: x.upper().replace(",", " , ")),
    "numpy header": header(lambda x: f"# {x}"),
    "title": lambda x: f"Our graph; source and id,,\n\n{x}",
    "empty rows": lambda x: x.replace("\n", "\n\n , ,\n"),
    "spaces": each_row(lambda row: " , ".join(row)),
    "trailing separator": each_row(lambda row: ",".join(row) + ","),
    "row numbers": lambda x: "".join(f"{i or ''},{y}\n" for i, y in enumerate(x.splitlines())),
    "first column last": each_row(lambda row: ",".join([*row[1:], row[0]])),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_graph(form, load):
    expected = load().fingerprints
    assert load(nodes=FORMS[form](NODES)).fingerprints == expected
    assert load(edges=FORMS[form](EDGES)).fingerprints == expected


@pytest.mark.parametrize(("name", "encoding"), [("Зоя", "cp1251"), ("表ソ", "cp932")])
def test_ids_match_in_other_code_pages(name, encoding, load):
    tables = (x.replace("Zoë B", name).replace("é", "e").encode(encoding) for x in (NODES, EDGES))
    assert load(*tables).fingerprints == load().fingerprints


def test_what_is_dropped_or_merged_is_said(load, capsys):
    expected = load().fingerprints
    assert load(edges=EDGES + "7,007,2\n007,7,2\ne,e,3\nf,e,0\n").fingerprints == expected
    said = capsys.readouterr().err.rpartition("7 nodes")[2]
    assert said.splitlines()[0] == (
        ", 4 weighted edges, 2 features, 2 classes; its own split of 2 / 2 / 2; "
        "left out: self-loops (1), edges of weight 0 (1)"
    )
    for note in ("repeated edges, merged (1)", "made undirected (3)", "kept as unlabelled (1)"):
        assert note in said


@pytest.mark.parametrize(("rule", "weight"), [("max", 4), ("mean", 3), ("sum", 6), ("ignore", 1)])
def test_different_weights_merge_by_the_rule(rule, weight, load):
    assert load(edges=EDGES + "7,007,4\n", weights=rule).graph.pair_weights[0] == weight


def test_numbers_as_pandas_writes_them_and_no_features(load):
    labels = ["10.0", "2.0", "10", "2", "10", "2", "NA", "-1", ""]
    nodes = "id,label\n" + "".join(f"{i},{label}\n" for i, label in enumerate(labels))
    dataset = load(nodes, "source target\n0.0 8.0\n")
    assert dataset.labels.tolist() == [1, 0, 1, 0, 1, 0, -1, -1, -1]
    assert dataset.graph.pairs.tolist() == [[0], [8]]
    assert torch.equal(dataset.graph.dense_x, torch.eye(9))
    assert not dataset.fixed_split


def test_options_settle_what_is_ambiguous(load):
    edges = 'source,target,weight\ne,f,"1,500"\ne,g,2\n'
    assert load(edges=edges, decimal="point").graph.pair_weights.tolist() == [1500, 2]
    whole = NODES.replace(".", "")
    assert load(whole, edges, decimal="comma").graph.pair_weights.tolist() == [1.5, 2]
    edges = "source;target;weight\ne;f;1.500\ne;g;2.500\nf;g;0,5\n"
    assert load(whole, edges, decimal="comma").graph.pair_weights[1] == 2500
    nodes = NODES.replace("g,,", "g,NA,")
    assert load(nodes, unlabelled=[]).labels.tolist() == [2, 1, 2, 1, 2, 1, 0]
    assert load(nodes, unlabelled=["NA"]).fingerprints == load().fingerprints
    assert load(NODES.replace(",31,", ",old,"), skip_columns=["Age"]).graph.num_features == 1


def test_a_seed_replaces_the_split_and_an_unlabelled_node_leaves_it(load):
    assert load(NODES.replace("g,,", "g,,test")).fingerprints == load().fingerprints
    assert not load(split_seed=0).fixed_split
    assert len({load(split_seed=seed).fingerprints["split"] for seed in range(4)}) > 1


def test_features_are_scaled_on_request(load):
    x = load().graph.dense_x
    torch.testing.assert_close(load(scale="rows").graph.dense_x, x / x.abs().sum(1, keepdim=True))
    standard = (x - x.mean(0)) / x.std(0, correction=0)
    torch.testing.assert_close(load(scale="columns").graph.dense_x, standard)


@pytest.mark.parametrize(
    ("table", "old", "new", "message"),
    [
        ("edges", "e,007", "\n\ne,07", r"edges.csv, line 6: the target '07' .* '007'"),
        ("edges", "e,007", "e,", r"edges.csv, line 4: the target is empty"),
        ("edges", "f,g,1.5", "7,007,3", r"edges.csv, line 5: .* weighs 3, but 2 at line 2"),
        ("edges", "0.5", "-0.5", r"edges.csv, line 3: the weight is -0.5"),
        ("edges", "0.5", "0,5", r"edges.csv, line 3: .* more cells"),
        ("edges", "0.5", '"1,250"', r"edges.csv, line 3: both .* 1,250 .* 1.5 in line 5"),
        ("edges", "NA", '"NA', r"edges.csv, line 3: .* quotation marks"),
        ("edges", "source,target,weight", "a,b,c", r"edges.csv does not tell .* edge_columns="),
        ("edges", "weight", "Source", r"edges.csv, line 1: two columns are named source"),
        ("edges", EDGES, "source,target\ne,e", r"edges.csv has no edge"),
        ("edges", EDGES, "source,target,weight", r"edges.csv has no edge"),
        ("edges", EDGES, "source;target;weight\ne;f;1.250", r"line 2: .* decimals or thousands"),
        ("nodes", "\nf,", "\nNA,", r"nodes.csv, line 7: the id 'NA' is in line 4 too"),
        ("nodes", "\nf,", "\n,", r"nodes.csv, line 7: the id is empty"),
        ("nodes", "45", "old", r"nodes.csv, line 4: the column 'age' holds 'old'"),
        ("nodes", "45", "nan", r"nodes.csv, line 4: the column 'age' holds 'nan'"),
        ("nodes", "45", "4_5", r"nodes.csv, line 4: the column 'age' holds '4_5'"),
        ("nodes", "45", "1e39", r"nodes.csv, line 4: the column 'age' holds '1e39'"),
        ("nodes", ",45,0", ",45", r"nodes.csv, line 4: the column 'score' is empty"),
        ("nodes", "val,45", "later,45", r"nodes.csv, line 4: the split is 'later'"),
        ("nodes", ",val,", ",,", r"nodes.csv: .* no labelled val node.*split_seed"),
        ("nodes", "g,,", "g,NA,", r"nodes.csv, line 8: the label 'NA' may be a class"),
        ("nodes", "f,systems", "f,Systems", r"nodes.csv, line 7: .* nearly 'systems'"),
        ("nodes", "systems", "théorie", r"nodes.csv has fewer than two classes"),
        ("nodes", "split", "Label", r"nodes.csv does not tell .* 'label', 'Label'.*column=2"),
        ("nodes", "1,1\n", "1,1\nTotal,,,1308,6.251", r"nodes.csv, line 9: .* total"),
        ("nodes", "45", '"Smith, J."', r"nodes.csv, line 4: the column 'age' holds 'Smith, J.'"),
        ("nodes", NODES, "id,label", r"nodes.csv has no row"),
        ("nodes", NODES, "", r"nodes.csv has no row"),
    ],
)
def test_a_fault_is_named_with_file_line_and_cause(table, old, new, message, load):
    with pytest.raises(FgnnError, match=message):
        load(**{table: {"nodes": NODES, "edges": EDGES}[table].replace(old, new)})


def test_a_class_too_small_to_split_is_named(load):
    with pytest.raises(DataError, match=r"nodes.csv, line 8: the label 'rare' is on only 1"):
        load(NODES.replace("g,,", "g,rare,"), split_seed=0)


@pytest.mark.parametrize("what", ["nodes", "edges", "features", "classes", "bytes in a table"])
def test_limits(what, load, monkeypatch):
    monkeypatch.setitem(raw.LIMITS, what, 1)
    with pytest.raises(DataError, match=f"{what}, and the limit is 1"):
        load()


def test_paths(load, tmp_path):
    expected = load().fingerprints
    assert files.load(tmp_path / "edges.csv").fingerprints == expected
    (tmp_path / "edges.csv").unlink()
    with pytest.raises(DataError, match=r"has no edges\.csv"):
        files.load(tmp_path)
    with pytest.raises(DataError, match="absent cannot be read: No such file"):
        files.load(tmp_path / "absent")


@pytest.mark.parametrize("separator", [",", " "])
@pytest.mark.parametrize("title", ["Emails from 2001 to 2002", "Links from source to target"])
def test_a_title_may_have_the_columns_names_among_its_words(title, separator, load):
    edges = "source,target\n007,7\ne,f\n".replace(",", separator)
    assert load(edges=f"{title}\n{edges}").graph.pairs.T.tolist() == [[0, 1], [4, 5]]


@pytest.mark.parametrize("remark", ["(7 rows)", "# exported 2020", "Source: survey 2020", "```"])
def test_a_remark_under_the_table_is_no_node(remark, load, capsys):
    nodes = each_row(lambda row: ",".join(row[:3]))(NODES)
    assert load(nodes + remark).graph.num_nodes == 7
    assert "remark in line 9" in capsys.readouterr().err


def test_a_space_may_follow_a_closing_quote(load):
    spaced = each_row(lambda row: ",".join(f'"{x}" ' for x in row))
    assert load(spaced(NODES), spaced(EDGES)).fingerprints == load().fingerprints


def test_points_that_may_group_thousands_are_not_guessed_at(load):
    edges = "source\ttarget\tweight\n007\t7\t1.200\ne\tf\t950\n"
    with pytest.raises(DataError, match="decimals or thousands"):
        load(edges=edges)
    with pytest.raises(DataError, match=r"2\.000"):
        load(NODES.replace("\ne,", "\n2,").replace("\nf,", "\n2000,"), "source,target\n2.000,g\n")


@pytest.mark.parametrize(
    ("old", "new", "in_python", "on_the_command_line"),
    [
        (",45,", ",old,", "set skip_columns=['age']", "set \"dataset.skip_columns=['age']\""),
        (",val,", ",,", "set split_seed=0 ", "set dataset.split_seed=0 "),
        ("g,,", "g,NA,", "or unlabelled=['NA']", "or \"dataset.unlabelled=['NA']\""),
    ],
)
def test_advice_names_the_argument_or_the_key(
    old, new, in_python, on_the_command_line, load, fgnn, tmp_path
):
    with pytest.raises(DataError) as error:
        load(NODES.replace(old, new))
    assert in_python in str(error.value)
    assert on_the_command_line in fgnn("run dataset=files", f"dataset.path='{tmp_path}'").err


def test_a_directed_graph_keeps_each_direction_with_its_weight(load):
    graph = load(edges=EDGES + "7,007,3\ne,007,1\n", directed=True).graph
    found = dict(zip(map(tuple, graph.pairs.T.tolist()), graph.pair_weights.tolist(), strict=True))
    assert found == {(0, 1): 2, (1, 0): 3, (2, 3): 0.5, (4, 0): 1, (5, 6): 1.5}
    assert graph.edge_index.shape[1] == 5
