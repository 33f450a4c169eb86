import io
import json
import shutil

import pandas as pd
import pytest

from fgnn.report import terminal
from fgnn.report.markdown import markdown
from fgnn.results import store


def test_a_cell_has_mean_deviation_and_count_above_the_published_one(record, tables):
    for seed, accuracy in enumerate([0.60, 0.62, 0.67]):
        record(accuracy, seed=seed)
    record(None, "diverged", seed=3)
    (table,) = tables()
    assert table.rows == [
        ["cora", "metattack", "0.25", "63.00 ± 3.61 (n=3, 1 diverged)"],
        ["", "paper", "0.25", "64.47 ± 1.83"],
    ]
    assert any("Kang" in note for note in table.notes)


@pytest.mark.parametrize(
    ("change", "label"),
    [
        ({"solver__beta": 0.3}, "beta=0.3"),
        ({"train__epochs": 5}, "epochs=5"),
        ({"model__hidden": 8}, "hidden=8"),
        ({"defense__name": "svd"}, "+ svd"),
        ({"attack__steps": 3}, "steps=3"),
        ({"attack__source": "compute"}, "source=compute"),
        ({"attack__rate": 0.2}, "0.2 "),
        ({"dataset__split_seed": 0}, "drawn"),
        ({"protocol__name": "evasion"}, "evasion"),
        ({"data": "other"}, "fingerprint=other"),
    ],
)
def test_a_cell_pools_seeds_and_nothing_else(change, label, record, tables):
    record(0.5)
    record(0.7, seed=1, **change)
    text = markdown(tables())
    assert "50.00 (n=1)" in text
    assert "70.00 (n=1)" in text
    assert label in text


def test_all_three_seeds_pool(record, tables):
    for seed, attack, split in [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)]:
        record(0.5, seed=seed, attack__seed=attack, dataset__split_seed=split)
    assert [row[-1] for row in tables()[0].rows] == ["50.00 ± 0.00 (n=4)"]


@pytest.mark.parametrize(
    "change",
    [
        {"dataset__split_seed": 0},
        {"attack__seed": 0},
        {"protocol__name": "evasion"},
        {"attack__name": "random"},
    ],
)
def test_the_published_number_stands_only_beside_its_own_experiment(change, record, tables):
    record(0.5, **change)
    assert len(tables()[0].rows) == 1


def test_the_papers_misprint_is_marked(record, tables):
    record(0.5, model__name="gat")
    (table,) = tables()
    assert table.rows[1][-1] == "47.53 ± 1.96 †"
    assert "54.78" in table.notes[-2]


def test_dropping_rates_are_measured_from_plain_gcns_clean_accuracy(record, tables):
    for model, accuracies in {
        "gcn": [0.8, 0.6, 0.4],
        "rgcn": [0.5, 0.9, 0.6],
        "mlp": [0.7, 0.7],
    }.items():
        for rate, accuracy in zip([0, 0.05, 0.1], accuracies, strict=False):
            record(accuracy, model__name=model, attack__rate=rate)
    assert [row[2:] for row in tables()[1].rows] == [
        ["0.05", "25.00", "-12.50", "12.50"],
        ["0.1", "50.00", "25.00", "–"],
        ["mDR", "37.50", "6.25", "–"],
    ]


def test_an_ambiguous_baseline_gives_a_note_and_no_dropping_rates(record, tables):
    for epochs, rate in [(5, 0), (800, 0), (800, 0.05)]:
        record(0.5, model__name="gcn", attack__rate=rate, train__epochs=epochs)
    (table,) = tables()
    assert "Not so for: cora" in table.notes[-1]


def test_a_manifest_shows_what_is_missing(record, tables, output_dir):
    paths = [record(0.5), record(0.6, seed=1), record(0.7, model__name="gcn")]
    runs = [json.loads(path.read_text()) for path in paths]
    runs = [
        {key: run[key] for key in ("id", "config", "threat", "task", "provenance")} for run in runs
    ]
    described = {"title": "Table 1", "paper_table": "1", "metric": "test_acc", "arguments": []}
    store.write_manifest(output_dir, {"name": "table1", "runs": runs} | described)
    for path in paths[1:]:
        path.unlink()
    (table,) = tables()
    assert (table.title, table.rows[0][3:]) == (
        "Table 1 (poisoning)",
        ["50.00 (n=1, 1 missing)", "1 missing"],
    )


def test_copies_count_once_and_damaged_files_are_named(record, fgnn, output_dir, capsys):
    path = record(0.5)
    shutil.copytree(path.parent, output_dir / "copy")
    record(0.9, seed=1).write_text('{"format": 1, "status": "ok"}')
    record(0.9, seed=2).write_text('{"format": 99}')
    done = fgnn("report", output_dir)
    assert "50.00 (n=1)" in done.out
    assert "damaged" in done.err
    assert "upgrade fgnn" in done.err


def test_csv_has_one_row_a_run_and_names_stay_text(record, fgnn, output_dir, tmp_path):
    record(0.5, model__name="=1+1|<b>")
    record(None, "failed", seed=1)
    frame = pd.read_csv(io.StringIO(fgnn("report --format csv", output_dir).out))
    assert frame[["model", "status", "seed", "rate"]].values.tolist() == [
        ["'=1+1|<b>", "ok", 0, 0.25],
        ["f_grand", "failed", 1, 0.25],
    ]
    assert frame.test_acc.isna().tolist() == [False, True]
    fgnn("report", output_dir, "--out", tmp_path / "table.md")
    assert r"=1+1\|\<b\>" in (tmp_path / "table.md").read_text()


def test_a_narrow_terminal_splits_the_table_and_loses_no_number(
    record, tables, monkeypatch, capsys
):
    for index in range(8):
        record(0.1 * index + 0.0123, model__name=f"[red]model{index}")
    monkeypatch.setenv("COLUMNS", "60")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    terminal.show(tables())
    out = capsys.readouterr().out
    assert all(f"{10 * index + 1.23:.2f} (n=1)" in out for index in range(8))
    assert "[red]model7" in out


def test_an_empty_or_absent_folder_is_an_error(fgnn, tmp_path):
    assert "no result.json" in fgnn("report", tmp_path).err
    assert fgnn("report", tmp_path / "absent").status == 1
