import io
import shutil

import pandas as pd
import pytest

from fgnn.results.collect import collect

LISTED = (
    "dataset protocol model beta T attack rate white_box defense seed attack_seed split_seed "
    "test_acc clean_test_acc"
).split()


@pytest.fixture
def exported(record, sweep, fgnn, output_dir, tmp_path):
    """Two sweeps that share runs, each in a file of its own."""
    paths = [
        record(
            0.5 + seed / 7 + len(model) / 300,
            seed=seed,
            model__name=model,
            attack__rate=rate,
            train__lr=1e-5,
            metrics={"cpu_seconds": 1234.5},
            curves={"active_share": [0.25, seed / 3]},
        )
        for model in ("f_grand", "grand", "=007", "NA")
        for rate in (0, 0.25)
        for seed in range(2)
    ]
    paths += [record(None, "failed", seed=2, train__lr=1e-5), record(0.1, model__name="gat")]
    sweep("table1", paths, title="Table 1", paper_table="1", arguments=["seed=0,1"])
    sweep("a;b", paths[:4], title="Über", metric="active_share@2")
    paths[-1].unlink()
    for name in ("table1", "a;b"):
        fgnn("report", output_dir, "--sweep", name, "--out", tmp_path / f"results/{name}.csv")
    return tmp_path / "results/table1.csv"


def test_the_files_alone_give_the_same_report(exported, fgnn, output_dir):
    (exported.parent / "speed.csv").write_text("model,seconds\ngcn,1\n")
    original = fgnn("report", output_dir).out
    assert all(x in original for x in ("1 missing", "1 failed", "Über", "difference", "Command"))
    assert fgnn("report", exported.parent, output_dir).out == original
    rebuilt = fgnn("report", exported.parent)
    assert rebuilt.out == original
    assert "speed.csv" in rebuilt.err
    assert fgnn("report --sweep table1 --format csv", exported).out == exported.read_text()


def test_the_files_alone_give_the_same_figures(exported, fgnn, output_dir, tmp_path):
    pictures = []
    for source, out in [(output_dir, tmp_path / "plots"), (exported.parent, tmp_path / "again")]:
        fgnn("report", source, "--sweep", "a;b", "--figures", out)
        pictures.append({x.name: x.read_bytes() for x in out.iterdir()})
    assert pictures[0] == pictures[1] != {}


def test_only_a_sweeps_export_has_rows_without_results(exported, fgnn, output_dir):
    plain = pd.read_csv(io.StringIO(fgnn("report --format csv", output_dir).out))
    whole = pd.read_csv(exported)
    assert (len(plain), len(whole)) == (17, 18)
    assert not whole.filter(like="curve").columns.size
    assert "Found: a;b, table1" in fgnn("report --sweep table", output_dir).err


def test_curves_and_a_metric_named_like_a_setting_come_back(record, fgnn, output_dir, tmp_path):
    curves = {"beta": [0.5, 1 / 3], "bound/random/L": [-1e-30, float("inf")], "label": [3, -1]}
    record(0.5, curves=curves, metrics={"beta": 0.9})
    fgnn("report", output_dir, "--out", tmp_path / "runs.csv")
    (run,), _ = collect([tmp_path / "runs.csv"])
    assert run["curves"] == curves
    assert repr(run["curves"]["label"]) == "[3, -1]"
    assert (run["config"]["solver"]["beta"], run["metrics"]["beta"]) == (0.6, 0.9)


def test_a_folder_gives_its_stored_results_and_its_exports_each_once(exported, record, output_dir):
    exported_ids = {x["id"] for x in collect([exported])[0]}
    shutil.copy(exported, output_dir)
    next(output_dir.rglob("result.json")).unlink()
    record(0.5, seed=99)
    found = [x["id"] for x in collect([output_dir])[0]]
    assert (exported_ids < set(found), len(found)) == (True, len(exported_ids) + 1)


def test_the_listed_columns_and_the_files_name_are_enough(exported, fgnn):
    pd.read_csv(exported, keep_default_na=False)[LISTED].to_csv(exported, index=False)
    out = fgnn("report", exported).out
    assert "Table 1: accuracy under Metattack" in out
    assert "59.48 ± 10.10 (n=2)" in out
    assert "64.47 ± 1.83" in out


@pytest.mark.parametrize(
    "options",
    [
        {"index": True},
        {"sep": ";", "decimal": ",", "encoding": "utf-8-sig", "lineterminator": "\r\n"},
        {"sep": "\t", "encoding": "utf-16"},
        {"quoting": 1},
        {"sep": ";", "decimal": ",", "encoding": "cp1252"},
    ],
    ids=str,
)
def test_a_file_that_was_saved_again_reads_the_same(options, exported, fgnn):
    original = fgnn("report", exported).out
    frame = pd.read_csv(exported, keep_default_na=False, na_values=[""])
    frame.rename(columns=str.upper)[::-1].to_csv(exported, **{"index": False} | options)
    assert fgnn("report", exported).out == original


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("cora,poisoning,gcn,none,0,81.2\n", "line 2: test_acc is 81.2"),
        ("cora,poisoning,gcn,none,0,high\n", "line 2: test_acc is 'high'"),
        ("cora,poisoning,gcn,none,,0.8\n", "line 2: seed is empty"),
        ("cora,poisoning,gcn,none,0,0,8\n", "line 2: the row has more cells"),
        ("cora,poisoning,gcn,none,0,0.8\ncora,poisoning,g", "line 3: the file ends inside"),
        ("cora,poisoning,gcn,none,0,0.8\ncora,poisoning,gcn,none,0,0.7\n", "lines 2 and 3"),
    ],
)
def test_a_wrong_row_is_named(rows, message, fgnn, tmp_path):
    (tmp_path / "runs.csv").write_text("dataset,protocol,model,attack,seed,test_acc\n" + rows)
    done = fgnn("report", tmp_path)
    assert done.status == 1
    assert message in done.err


def test_joined_files_under_a_title_read_the_same(exported, fgnn):
    original, text = fgnn("report", exported).out, exported.read_text()
    exported.write_text(f"My runs\n\n{text}{text.rstrip()}")
    assert fgnn("report", exported).out == original


def test_a_file_that_ends_after_the_required_cells_is_refused(exported, fgnn):
    text = exported.read_text()
    exported.write_text(text[: text.rindex(",table1,")])
    assert "line 19: the file ends inside this row" in fgnn("report", exported).err
