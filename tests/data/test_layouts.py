"""Tables as people publish them: any names, no header, masks, vectors, marks of missing labels."""

import re
import shlex

import pytest

from fgnn.data import files
from fgnn.errors import DataError, FgnnError

N = 12
RING = [(i, (i + 1) % N) for i in range(N)]
PAIRS = sorted(sorted(pair) for pair in RING)
CLASSES = [0] * 6 + [1] * 6


def rows(header, row, count=N):
    return "\n".join([header] * bool(header) + [row(i) for i in range(count)]) + "\n"


def ring(header, form="{} {}"):
    return rows(header, lambda i: form.format(*RING[i]))


NODES, EDGES = rows("id,label", lambda i: f"{i},{i // 6}"), ring("source,target", "{},{}")


@pytest.fixture
def load(tmp_path):
    def call(nodes=NODES, edges=EDGES, **options):
        (tmp_path / "nodes.txt").write_text(nodes)
        (tmp_path / "edges.txt").write_text(edges)
        return files.load(tmp_path, **options)

    return call


def is_ring(dataset):
    return (dataset.graph.pairs.T.tolist(), dataset.labels.tolist()) == (PAIRS, CLASSES)


@pytest.mark.parametrize(
    "edges",
    [
        ring(""),
        ring("", "{}\t{}"),
        ring("", "{}, {}"),
        ring("", "  {:3}   {:3} "),
        ring("", "{}.0;{}.0"),
        ring("", "{:.18e} {:.18e}"),
        ring("# Links from one page to another\n# Nodes: 12\n# FromNodeId\tToNodeId", "{}\t{}"),
        ring("# Links from one page to another\n# FromNodeId ToNodeId", "{} {}"),
        ring("# Links from one page to another", "{} {}"),
        ring("# source target", "{}\t{}"),
        ring("% sym unweighted\n% 12 12 12"),
        ring("id_1,id_2", "{},{}"),
        ring("Who cites whom,\n\nciting,cited", "{},{}"),
        ring("from,friend", "{},{}"),
        ring(",0,1", "7,{},{}"),
    ],
)
def test_an_edge_list_needs_no_known_header(edges, load):
    assert is_ring(load(edges=edges))


def test_a_first_edge_is_never_taken_for_a_header(load):
    nodes = rows("id label", lambda i: f"n{i} {i // 6}")
    assert is_ring(load(nodes, ring("", "n{} n{}")))
    assert is_ring(load(rows("", lambda i: f"n{i} {'ab'[i // 6]}"), ring("", "n{} n{}")))
    with pytest.raises(DataError, match="line 1: the target 'n99'"):
        load(nodes, "n0 n99\n" + ring("", "n{} n{}"))
    with pytest.raises(DataError, match="line 1: the source '77'"):
        load(edges="77 99\n" + ring(""))
    with pytest.raises(DataError, match="line 1: the source is empty"):
        load(edges=",5\n" + ring("", "{},{}"))


def test_a_third_column_is_a_weight_only_if_it_is_said_to_be(load):
    timed = ring("", "{} {} 5")
    with pytest.raises(DataError, match=r"edge_columns=\[1, 2\].*edge_columns=\[1, 2, 3\]"):
        load(edges=timed)
    assert load(edges=timed, edge_columns=[1, 2]).graph.pair_weights.tolist() == [1] * N
    assert load(edges=timed, edge_columns=[1, 2, 3]).graph.pair_weights.tolist() == [5] * N
    for dataset in (
        load(edges=ring("u,v,weight", "{},{},5")),
        load(edges=ring("w,u,v", "5,{},{}"), edge_columns=["u", "v", "w"]),
        load(edges=ring("w,u,v", "5,{},{}"), edge_columns=[2, 3, 1]),
    ):
        assert is_ring(dataset)
        assert dataset.graph.pair_weights.tolist() == [5] * N


@pytest.mark.parametrize(
    ("header", "row", "options", "features"),
    [
        ("", "{i} {c}", {}, N),
        ("", "n{c}\t0.5\t{i}", {"id_column": 3, "label_column": 1}, 1),
        ("paper,topic", "{i},{c}", {"id_column": "Paper", "label_column": "topic"}, N),
        (",label,a", "{i},{c},1", {"id_column": 1}, 1),
        ("Unnamed: 0,label,a", "{i},{c},1", {"id_column": "Unnamed: 0"}, 1),
        ("Id,Label,group", "{i},Item {i},{c}", {"label_column": "group"}, N),
        ("Id,Label,class", "{i},Item {i},{c}", {}, N),
        ("Id,Label,class", "{i},,{c}", {}, N),
        ("id,label,class,a", "{i},{odd},{c},1", {"label_column": "class"}, 1),
        ("id,label,class,a", "{i},{c},{odd},1", {"skip_columns": ["class"]}, 1),
        ("id,label,node", "{i},{c},{odd}", {}, 1),
        ("id,label,a", "{i},{c},1", {"id_column": 1, "label_column": 2}, 1),
        ("paper,topic,a", "{i},{c},1", {"id_column": 1, "label_column": 2}, 1),
        ("id,label,a,b", "{i},{c},1,text", {"skip_columns": [4]}, 1),
        ("id,label,a,training,is_valid", "{i},{c},1,{odd},{c}", {}, 3),
        ("id\tlabel\tx", "{i}\t{c}\t100,2{odd}0,11{i}", {}, 3),
        ("id,node,label", "9{i},{i},{c}", {"id_column": "node"}, N),
    ],
)
def test_the_user_names_the_columns(header, row, options, features, load):
    dataset = load(rows(header, lambda i: row.format(i=i, c=i // 6, odd=i % 2)), **options)
    assert is_ring(dataset)
    assert dataset.graph.num_features == features


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("id,label,class", "{i},x{c},{c}", "labels: 'label', 'class'.*label_column='label'"),
        ("Id,Label,group", "{i},Item {i},{c}", "labels: 'group'.*label_column='group'"),
        ("node_id,node,label", "{i},{i},{c}", "ids: 'node_id', 'node'.*id_column='node_id'"),
        ("id,label,split", "{i},,t{c}", "no column with labels that several nodes share"),
        ("paper,topic", "{i},{c}", "ids: 'paper'.*id_column='paper'"),
        ("id,label,group", "{i},Item {c},g{c}", r"skip_columns=\['group'\].*label_column='group'"),
    ],
)
def test_an_ambiguous_table_names_the_candidates_and_the_key(header, row, message, load):
    with pytest.raises(DataError, match=message):
        load(rows(header, lambda i: row.format(i=i, c=i // 6)))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("clé (n°),it's $here,âge,thème", "{i},Item {i},{i}.5,t{c}"),
        ("", "{i}\t{odd}\t0\tt{c}"),
    ],
)
def test_the_advice_works_when_it_is_pasted(header, row, fgnn, tmp_path):
    (tmp_path / "a.content").write_text(
        rows(header, lambda i: row.format(i=i, c=i // 6, odd=i % 2))
    )
    (tmp_path / "a.cites").write_text(ring("", "{}\t{}\t1999"))
    words = [
        f"dataset.path={tmp_path}",
        "dataset.nodes_file=a.content",
        "dataset.edges_file=a.cites",
    ]
    for _ in range(5):
        done = fgnn("run dataset=files model=gcn dry_run=true", *words)
        if done.status == 0:
            break
        advice = re.search(r"(?:as in|or set) (.*?)[.,](?: [A-Za]|\n)", done.err)[1]
        words += shlex.split(advice)
    assert "12 nodes, 12 edges" in done.err
    assert "classes: 't0' (6), 't1' (6)" in done.err


@pytest.mark.parametrize("folder", ["données", "rate=5", "old [2]", "a (copy)", "a,b", "it's é"])
def test_a_path_that_hydra_cannot_read_is_shown_in_quotes(folder, fgnn, load, tmp_path):
    load()
    (tmp_path / folder).symlink_to(tmp_path)
    refused = fgnn("run dataset=files model=gcn", f"dataset.path={tmp_path / folder}")
    (quoted,) = shlex.split(refused.err.partition("a path, write ")[2])
    assert "12 nodes" in fgnn("run dataset=files model=gcn dry_run=true", quoted).err


def test_a_run_is_known_by_its_data_and_not_by_its_files_names(fgnn, tmp_path):
    for name, text in {"a": NODES, "b": NODES, "e": EDGES}.items():
        (tmp_path / name).write_text(text)
    sweep = f"run -m dataset=files model=gcn dry_run=true dataset.edges_file={tmp_path}/e"
    assert "1 would run" in fgnn(sweep, f"dataset.nodes_file={tmp_path}/a,{tmp_path}/b").err
    with pytest.raises(DataError, match=r"`nodes_file` to one of its files: 'a', 'b', 'e'"):
        files.load(tmp_path)
    assert is_ring(files.load(tmp_path / "e", nodes_file="a"))


@pytest.mark.parametrize(
    ("names", "no", "yes"),
    [
        ("train_mask,val_mask,test_mask", "False", "True"),
        ("Train,Valid,Test", "0", "1"),
        ("train_split,val_split,test_split", "0.0000", "1.0000"),
        ("train_mask,val_mask,test_mask", f"{0:.18e}", f"{1:.18e}"),
        ("is_train,is_validation,is_test", "", "x"),
    ],
)
def test_mask_columns_are_the_split(names, no, yes, load):
    def row(i):
        return f"{i},{i // 6},0.5," + ",".join(yes if i % 3 == part else no for part in range(3))

    dataset = load(rows(f"id,label,a,{names}", row))
    assert [x.tolist() for x in vars(dataset.split).values()] == [
        [*range(x, N, 3)] for x in range(3)
    ]
    assert (dataset.fixed_split, dataset.graph.num_features) == (True, 1)


def test_numbered_mask_columns_are_several_splits(load):
    names = ",".join(f"{part}_mask_{k}" for k in (0, 1) for part in ("train", "val", "test"))

    def row(i):
        masks = (f"{(i + k) % 3 == part}" for k in (0, 1) for part in range(3))
        return ",".join([f"{i},{i // 6}", *masks])

    assert load(rows(f"id,label,{names}", row), split_index=1).split.train.tolist() == [2, 5, 8, 11]


def test_other_columns_with_a_part_s_name(load):
    def with_columns(names, cells, **options):
        return load(rows(f"id,label,a,{names}", lambda i: f"{i},{i // 6},2,{cells}"), **options)

    assert with_columns("test", "1").graph.num_features == 2
    assert with_columns("train,test", "0.5,0.7").graph.num_features == 3
    assert with_columns("train_mask", "1").graph.num_features == 1
    assert with_columns("train,test", "1,1").graph.num_features == 3
    with pytest.raises(DataError, match=r"'train_mask' is '0\.5'"):
        with_columns("train_mask", "0.5")
    with pytest.raises(DataError, match="two splits"):
        with_columns("split,train_mask,test_mask", "test,1,0")


@pytest.mark.parametrize("mark", ["\\N", ".", "--", "missing", "n.a.", "#DIV/0!", "NULL"])
def test_the_mark_of_a_missing_number_is_no_class(mark, load):
    dataset = load(NODES + "".join(f"{N + i},{mark}\n" for i in range(4)))
    assert dataset.labels.tolist() == CLASSES + [-1] * 4


def test_a_doubtful_label_is_named(load, capsys):
    words = rows("id,label", lambda i: f"{i},{'ab'[i // 6]}")
    with pytest.raises(DataError, match="may be a class"):
        load(words + "12,\\N\n")
    assert load(NODES + "12,other\n13,other\n14,other\n").num_classes == 3
    assert "warning: 'other' is a class" in capsys.readouterr().err
    load(words + "12,-999\n13,-999\n14,-999\n")
    assert "warning: '-999' is a class" in capsys.readouterr().err


@pytest.mark.parametrize(
    "form", ["{},0.5,-1", "[{}, 0.5, -1]", "[ {}.   0.5 -1. ]", "{} 0.5 -1", "({}, 0.5, -1)"]
)
def test_a_cell_may_hold_all_features(form, load):
    nodes = rows("node_id\tfeature\tlabel", lambda i: f"{i}\t{form.format(i)}\t{i // 6}")
    dataset = load(nodes)
    assert is_ring(dataset)
    assert dataset.graph.dense_x.tolist() == [[i, 0.5, -1] for i in range(N)]
    with pytest.raises(DataError, match=r"line 14: .* not 3 numbers"):
        load(nodes + "12\t5,7,8,9\t1\n")


@pytest.mark.parametrize("cell", ["(1.5)", "(1,200.5)"])
def test_an_accountant_s_negative_number_is_no_vector(cell, load):
    with pytest.raises(DataError, match="line 2: the column 'a' holds"):
        load(rows("id;label;a", lambda i: f"{i};{i // 6};{cell}"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_column": "kind"}, "no columns named 'kind'.* 'id', 'label'"),
        ({"skip_columns": ["age"]}, "no columns named 'age'.* 'id', 'label'"),
        ({"id_column": 3}, "no columns named '3'"),
        ({"edge_columns": ["source"]}, "two columns, or three"),
        ({"nodes_file": "absent.csv"}, "absent.csv cannot be read: No such file"),
        ({"features_file": "absent.parquet"}, "absent.parquet cannot be read: No such file"),
    ],
)
def test_a_wrong_key_is_named(options, message, load):
    with pytest.raises(FgnnError, match=message):
        load(**options)


def test_an_edge_between_the_words_from_and_to_is_no_header(load):
    words = ["the", "of", "a", "in", "from", "to"]
    nodes = rows("id label", lambda i: f"{words[i]} {i % 2}", 6)
    assert load(nodes, "the of\na in\nfrom to\n").graph.pairs.T.tolist() == [[0, 1], [2, 3], [4, 5]]


def test_the_advice_does_not_take_the_edges_own_numbers_for_an_end(load):
    with pytest.raises(DataError, match=r"edge_columns=\['node1', 'node2'\]"):
        load(edges=ring("edge_id,node1,node2", "{0},{0},{1}"))


def test_a_mistyped_folder_does_not_load_the_one_above(load, tmp_path):
    load()
    with pytest.raises(DataError, match="nosuch cannot be read"):
        files.load(tmp_path / "nosuch", nodes_file="nodes.txt", edges_file="edges.txt")
