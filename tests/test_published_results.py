"""docs/results/ is whole, and is what the shipped sweeps and settings give."""

import csv
import json
from collections import defaultdict

import pytest
import yaml

from fgnn.report import sections
from fgnn.report.audit.terms import MEMBERS
from fgnn.storage import ROOT

RESULTS = ROOT / "docs/results"
CELL = ("dataset", "attack", "rate", "model", "defense")
SEEDS = {"cora": 10, "citeseer": 10, "pubmed": 3, "computers": 3}  # the fewest that are published


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def cell(row):
    return tuple(float(row[key]) if key == "rate" and row[key] else row[key] for key in CELL)


def test_the_report_is_what_the_csv_files_give(fgnn, tmp_path, monkeypatch):
    """The plots are prepared as well, though not drawn, as these runs are the most varied."""
    make_report = sections.make_report
    monkeypatch.setattr(sections, "make_report", lambda studies, _: make_report(studies))
    assert fgnn("report", RESULTS, "--out", tmp_path / "report.md").status == 0
    assert (tmp_path / "report.md").read_bytes() == (RESULTS / "report.md").read_bytes()


@pytest.mark.parametrize("study", ["audit_papers", "leaderboard"])
def test_the_audits_page_can_explain_each_member_that_has_run(study):
    tried = (row["perturbation.members"] for row in rows(RESULTS / f"{study}.csv"))
    members = {name for text in tried if text for name in json.loads(text)}
    assert {"annealing", "search"} < members <= set(MEMBERS)


def test_every_cell_of_the_paper_is_measured_and_no_seed_is_left_out():
    reported = rows(ROOT / "fgnn/papers/reported.csv")
    seeds = defaultdict(lambda: defaultdict(list))  # by cell, and then by attacked graph
    for table in {row["table"] for row in reported}:
        for row in rows(RESULTS / f"table{table}.csv"):
            assert row["status"] == "ok"
            seeds[table, cell(row)][int(row["attack_seed"] or 0)].append(int(row["seed"]))
    assert len(reported) == 334
    for row in reported:
        graphs = seeds[row["table"], cell(row)]
        assert len(graphs[0]) >= SEEDS[row["dataset"]], row
        assert all(sorted(found) == list(range(len(found))) for found in graphs.values()), row
        if (
            row["table"] == "2"
            and row["dataset"] in ("cora", "citeseer")
            and row["attack"] != "none"
        ):
            assert min(len(graphs[x]) for x in range(3)) >= 3, row


@pytest.mark.parametrize("table", ["1", "2", "3", "7", "8"])
def test_the_tables_ran_with_the_shipped_order_and_time(table):
    tuned = ROOT / "conf/tuned" / ("" if table == "1" else "inductive")
    runs = rows(RESULTS / f"table{table}.csv")
    used = {(x["dataset"], x["model"], float(x["beta"]), float(x["T"])) for x in runs if x["T"]}
    assert used
    for dataset, model, beta, T in used:
        path = tuned / f"{dataset}_f_{model.removeprefix('f_')}.yaml"
        shipped = yaml.safe_load(path.read_bytes())["solver"]
        assert (beta, T) == (shipped["beta"] if model.startswith("f_") else 1, shipped["T"])


def test_the_shipped_injection_settings_are_the_winners_of_their_search(fgnn, tmp_path):
    assert fgnn("report", RESULTS / "injection_search.csv", "--best", tmp_path / "best").status == 0
    winners = sorted((tmp_path / "best").iterdir())
    assert len(winners) == 12
    for path in winners:
        assert path.read_bytes() == (ROOT / "conf/tuned/inductive" / path.name).read_bytes()


def test_the_shipped_sparse_settings_are_the_winners_of_their_search(fgnn, tmp_path):
    assert fgnn("report", RESULTS / "st_search.csv", "--best", tmp_path / "best").status == 0
    winners = sorted((tmp_path / "best").glob("*_st_sparse_gcn.yaml"))
    assert len(winners) == 3
    for path in winners:
        shipped = ROOT / "conf/tuned" / path.name
        assert yaml.safe_load(path.read_bytes()) == yaml.safe_load(shipped.read_bytes())
