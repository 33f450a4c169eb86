"""Each side of a benchmark gives its figures. No time is judged."""

import csv
import json
import subprocess
import sys

import pytest

from benchmarks import epoch
from benchmarks.__main__ import SUITES, main
from fgnn.storage import ROOT


@pytest.mark.parametrize(
    ("side", "figure"),
    [
        ("epoch fgnn 1 model=f_grand", "in kernels"),
        ("prbcd pyg 1 train.epochs=5 attack.iterations=5 attack.block_size=500", "accuracy"),
    ],
)
def test_a_side_is_measured(side, figure):
    """In a process that has imported nothing else, as `make bench` runs it."""
    run = f"benchmarks.{side} dataset.nodes=200 threads=1 device=cpu".split()
    command = [sys.executable, "-m", *run]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {"seconds", "peak", figure} <= set(json.loads(done.stdout))


def test_the_plain_side_of_an_epoch_is_measured(capsys):
    epoch.main("plain", "1", "model=f_grand", "dataset.nodes=200", "threads=1", "device=cpu")
    assert set(json.loads(capsys.readouterr().out)) == {"seconds", "peak", "above_import"}


def test_a_table_is_also_written_as_csv(monkeypatch, tmp_path, capsys):
    table = [["case", "faster by"], ["Cora, 10%", "2.5×"]]
    monkeypatch.setitem(SUITES, "epochs", lambda options: iter(table))
    main(["epochs", "--rounds", "2", "--csv", str(tmp_path / "new")])
    assert "| Cora, 10% | 2.5× |" in capsys.readouterr().out
    with (tmp_path / "new/epochs.csv").open(newline="", encoding="utf-8") as file:
        (row,) = csv.DictReader(file)
    assert (row["case"], row["faster by"], row["rounds"]) == ("Cora, 10%", "2.5×", "2")


def test_a_file_in_place_of_the_folder_is_refused_before_any_run(tmp_path, capsys):
    (tmp_path / "taken.csv").touch()
    with pytest.raises(SystemExit):
        main(["epochs", "--csv", str(tmp_path / "taken.csv")])
    assert "--csv needs a folder" in capsys.readouterr().err
