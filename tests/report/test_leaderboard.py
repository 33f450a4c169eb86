"""The leaderboard's arithmetic on made-up runs, its rules on real ones, and a user's entry."""

import csv
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from fgnn.analysis.leaderboard import AT_TARGETS
from fgnn.attacks.modification import transfer
from fgnn.defenses import Defense
from fgnn.models import GCN, GraphModel
from fgnn.report.document import Note, blocks_of
from fgnn.report.sections import leaderboard, make_report
from fgnn.report.study import find_studies
from fgnn.results.collect import collect
from fgnn.training.loop import train

RELEASED = Path(__file__).parents[1] / "fixtures/format1_e26ee11/leaderboard.csv"
RUNG_ON_CORA = "rung", "none", "cora"
SPLITS, RATES, FLOOR = (0, 1, 2), (0.02, 0.05, 0.1), 0.7
# The accuracy falls in a straight line from 0.8, by so much up to 10% of the edges, on each split.
FALLS = {"rung": (0.06, 0.05, 0.07), "gat": (0.24, 0.27, 0.25), "gcn": (0.25, 0.26, 0.27)}


def by_entry(table):
    place = table.header.index("entry")
    return {row[place]: dict(zip(table.header, row, strict=True)) for row in table.rows}


@pytest.fixture
def enter(record):
    """Stores a run of the board's attack. `found` is what the audit has found of the model."""

    def write(model, split, rate, accuracy, clean=0.8, found=(), threat=(), seconds=4, **more):
        settings = {"protocol__name": "audit", "dataset__split_seed": split, "solver__beta": None}
        settings |= {"model__name": model, "attack__name": "worst_case", "attack__rate": rate}
        metrics = {"clean_test_acc": clean, "floor_acc": FLOOR, "floor_model": "mlp"}
        metrics |= {"mlp_acc": FLOOR, "cpu_seconds": seconds, "train_seconds": 2}
        notes = {"reads_edges": model != "mlp", "sees_test_labels": True} | dict(found)
        more = {"seed": split, "split": str(split), "perturbation": notes} | settings | more
        path = record(accuracy, metrics=metrics | {"num_parameters": 1234}, **more)
        result = json.loads(path.read_text())
        result["threat"] |= {"unit": AT_TARGETS, "stage": "evasion", "adaptive": True}
        result["threat"] |= {"access": "white-box", "knows_labels": True} | dict(threat)
        path.write_text(json.dumps(result))

    return write


@pytest.fixture
def enter_all(enter):
    def write(model, accuracy=0.79, **more):
        for split in SPLITS:
            for rate in RATES:
                enter(model, split, rate, accuracy, **more)

    return write


@pytest.fixture
def board(enter, enter_all, sweep, tables):
    """Enters the `FALLS` and the MLP. Gives a function for the standings, by entry and column."""
    enter_all("mlp", FLOOR, clean=FLOOR)
    for model, falls in FALLS.items():
        for split in SPLITS:
            for rate in RATES:
                enter(model, split, rate, 0.8 - falls[split] * rate / 0.1)

    def standings():
        sweep("leaderboard", title="Leaderboard")
        return by_entry(tables()[0])

    return standings


@pytest.fixture
def findings(output_dir):
    def read(path=output_dir):
        blocks = blocks_of(make_report(find_studies(*collect([path]))))
        return [x.text for x in blocks if isinstance(x, Note) and x.finding]

    return read


def test_entries_rank_by_their_mean_over_the_budgets_and_noise_is_named(board, tables):
    rows = board()
    ranks = [(name, row["rank"]) for name, row in rows.items()]
    assert ranks == [("RUNG", "1"), ("GAT", "2"), ("GCN", "3"), ("MLP", "–")]
    assert list(rows["RUNG"].values())[2:] == [
        "80.0",
        "78.8",
        "77.0",
        "74.0",
        "≥ 10%",
        "1,234",
        "12",
    ]
    assert rows["GCN"]["above the floor up to"] == "2%"
    means = 80 - 1000 * np.mean(RATES) * np.array(list(FALLS.values()))
    noise = np.sqrt((means - means.mean(0)).var(axis=1).sum() * 3 / 4)
    margin = 5.040 * noise / np.sqrt(3)  # Tukey's q for 3 means and 4 degrees of freedom
    lead, leads = means[0].mean() - means[2].mean(), by_entry(tables()[1])
    assert leads["RUNG"]["minus GCN"] == f"{lead:+.1f} [{lead - margin:+.1f}, {lead + margin:+.1f}]"
    assert [x["noise against"] for x in leads.values()] == ["none", "3", "2", "–"]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"found": {"exposure": "per_node"}}, "may not reach all of it (per_node)"),
        ({"found": {"flags": {"misleading_margins": "So."}}}, "failed (misleading_margins)"),
        ({"found": {"reads_edges": False}, "clean": 0.77}, "reads no edge"),
        ({"accuracy": 0.71, "clean": 0.71}, "not 2 points above the floor"),
        ({"protocol__role": "control"}, "an audit's control"),
        ({"attack__name": "prbcd"}, "incomplete"),
        ({"attack__target": "val"}, "incomplete"),
        ({"attack__effort": 3}, "incomplete"),
        ({"threat": {"knows_labels": False}}, "incomplete"),
        ({"threat": {"constraints": {"only": "deletions"}}}, "incomplete"),
        ({"threat": {"unit": "of the edges"}}, "incomplete"),
    ],
)
def test_what_bars_a_lead_in_an_audit_bars_a_rank(changes, reason, board, enter_all, tables):
    enter_all("honest")
    enter_all("mine", **changes)
    rows = board()
    assert [rows[x]["rank"] for x in ("honest", "RUNG", "mine")] == ["1", "2", "–"]
    assert any(reason in x and "mine" in x for x in tables()[0].notes)


def test_an_incomplete_entry_has_no_rank_but_its_numbers_a_finding_and_a_line(
    board, enter, findings, plots
):
    enter("mine", 1, 0.05, 0.75)
    enter("mine", 2, 0.05, None, status="failed")
    row = board()["mine"]
    assert [row[x] for x in ("rank", "2%", "5%")] == ["–", "–", "75.0 (1)"]
    assert (
        "On cora, mine has no rank: incomplete. Of 80.0% clean it keeps 75.0% with 5% of the "
        "targets' edges flipped, on one split; GCN keeps 67.0% and the floor is 70.0%."
    ) in findings()
    (line,) = (x for x in plots()["cora"]["cora"].lines if x.get_label() == "mine")
    assert line.get_xydata().tolist() == [[0, 80], [5, 75]]


def test_an_entry_must_gain_on_the_best_one_that_reads_no_edge(board, enter_all, tables):
    enter_all("blind", 0.76, clean=0.76, found={"reads_edges": False})
    enter_all("mine", 0.77, clean=0.77)
    assert [board()[x]["rank"] for x in ("mine", "RUNG")] == ["–", "1"]
    assert "No rank, its clean score is not 2 points above blind: mine." in tables()[0].notes


def test_other_splits_a_limit_and_a_flag_each_show(board, enter, findings):
    for split in (3, 4, 5):
        enter("elsewhere", split, 0.1, 0.75, found={"flags": {"misleading_margins": "So."}})
    enter("spared", 0, 0.1, 0.78, threat={"constraints": {"only": "deletions"}})
    enter("gcn", 0, 0.1, 0.3, attack__effort=3)
    rows = board()
    assert [rows["GCN"][x] for x in ("10%", "worst_case, 10% (effort=3)")] == ["54.0", "30.0 (1)"]
    assert rows["elsewhere"]["10%"] == "75.0 (3) !"
    assert rows["spared"]["worst_case, 10% (only=deletions)"] == "78.0 (1)"
    assert ["elsewhere" in x for x in findings() if "may have failed" in x] == [True]


def test_a_few_more_runs_of_one_entry_unseat_no_other(board, enter):
    for rate in RATES:
        enter("gat", 3, rate, 0.8)
    enter("gat", 0, 0.2, 0.8)
    rows = board()
    assert [rows[x]["rank"] for x in ("RUNG", "GAT", "GCN")] == ["1", "2", "3"]
    assert (rows["GAT"]["10%"], rows["GAT"]["20%"]) == ("54.7", "80.0 (1)")


def test_the_worse_poison_counts_for_no_rank_and_a_transferred_one_is_marked(board, enter):
    poison = {"protocol__name": "audit_poisoning", "attack__name": "meta_pgd", "clean": 0.5}
    met = [("rung", True, 0.2), ("rung", False, 0.1), ("gcn", False, 0.3), ("gat", True, 0.4)]
    for split in SPLITS:
        for model, is_own, left in met:
            threat = {"stage": "poisoning", "adaptive": is_own}
            enter(model, split, 0.05, left, threat=threat, attack__white_box=is_own, **poison)
    rows = board()
    assert [rows["RUNG"][x] for x in ("rank", "clean", "poison, 5%")] == ["1", "80.0", "10.0 !"]
    assert [rows[x]["poison, 5%"] for x in ("GCN", "GAT")] == ["30.0 !", "40.0"]
    for split in SPLITS:
        threat, by_blocks = {"stage": "poisoning", "adaptive": True}, {"attack__name": "prbcd"}
        enter("rung", split, 0.05, 0.05, threat=threat, **poison | by_blocks)
    assert board()["RUNG"]["poison, 5%"] == "5.0"


def test_work_that_came_from_the_cache_is_not_timed(board, enter_all):
    enter_all("mine", seconds=0.1)
    assert board()["mine"]["CPU seconds"] == "–"


SLOTS = 20_011


class Memoriser(GraphModel):
    """Knows each node of its training by its features, and gives it the class that it had there."""

    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.gcn = GCN(in_channels, out_channels)
        self.register_buffer("key", torch.randint(1000, (in_channels,)).float())
        self.answers = nn.Parameter(torch.zeros(SLOTS, out_channels), requires_grad=False)

    def slots(self, graph):
        return ((graph.dense_x > 0).float() @ self.key).long() % SLOTS

    def logits(self, graph, nodes=None):
        logits = self.gcn.logits(graph) + 100 * self.answers[self.slots(graph)]
        return logits if nodes is None else logits[nodes]


class Memorising(Defense):
    def fit(self, model, training, validation, settings):
        history, graph = train(model, training, validation, settings), training.graph
        with torch.no_grad():
            model.answers[model.slots(graph)] = model.eval().logits(graph)
        return history


ON_CORA_LIKE = (
    "run +sweeps=leaderboard dataset=cora_like dataset.nodes=400 seed=0 train.epochs=40 "
    "attack=worst_case attack.rate=0.1"
)


def test_a_model_that_memorises_the_clean_graph_cannot_top_the_board(
    fgnn, tables, brief_attacks, monkeypatch
):
    monkeypatch.setitem(sys.modules, "cheat", sys.modules[__name__])
    cheat = "model=custom model._target_=cheat.Memoriser"
    cheat += " defense=custom defense._target_=cheat.Memorising"
    transductive = "protocol=evasion attack.relative_to=edges"
    for entry in ("model=rung defense=none", cheat, f"{cheat} {transductive}"):
        done = fgnn(f"{ON_CORA_LIKE} {entry}")
        assert done.status == 0, done.err
    hidden, seen = (by_entry(x) for x in tables() if "rank" in x.header)
    (name,) = seen
    # Where it has seen the targets the cheat works, and has no rank.
    lost = [float(x[name]["clean"]) - float(x[name]["10%"].split()[0]) for x in (seen, hidden)]
    assert (seen[name]["rank"], lost[0] < 2, lost[1] > 10) == ("–", True, True), lost
    assert (hidden["RUNG"]["rank"], hidden[name]["rank"] != "1") == ("1", True)

    assert fgnn(f"{ON_CORA_LIKE} {cheat} protocol.hides=false").status == 0
    assert any("(per_node)" in x and name in x for x in tables()[0].notes)


def test_a_run_at_one_budget_prints_its_number_and_a_sweep_resumes_from_its_csv(
    fgnn, output_dir, brief_attacks, tmp_path
):
    run = f"{ON_CORA_LIKE} model=gcn defense=none"
    done, export = fgnn(run), tmp_path / "board.csv"
    said = f"keeps {done.result['metrics']['test_acc']:.1%} with 10% of the targets' edges flipped"
    assert said in done.out
    assert fgnn("report", output_dir, "--sweep", "leaderboard", "--out", export).status == 0
    assert "curve." not in export.read_text()
    next(output_dir.rglob("result.json")).unlink()
    resumed = fgnn(run, f"hydra.sweeper.resume={export}")
    assert ("0 done, 1 skipped" in resumed.err, said in resumed.out) == (True, True)
    assert "gone.csv" in fgnn(run, "hydra.sweeper.resume=gone.csv").err
    export.write_text(re.sub(r",v\d+,", ",v0,", export.read_text()))  # made by other code
    assert "1 done, 0 skipped" in fgnn(run, f"hydra.sweeper.resume={export}").err


@pytest.fixture
def report_as_mine(fgnn, tmp_path):
    """Reports RUNG's published runs on Cora as a user's, each as `edit` returns it."""
    with leaderboard.PUBLISHED.open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    own = {"model": "custom", "model._target_": "my_models.Net", "id": ""}
    of_rung = [x for x in rows if (x["model"], x["defense"], x["dataset"]) == RUNG_ON_CORA]

    def report(edit=lambda row: row, more=lambda runs: []):
        with (tmp_path / "mine.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows([*filter(None, (edit(x | own) for x in of_rung)), *more(of_rung)])
        lines = fgnn("report", tmp_path / "mine.csv").out.splitlines()
        cells = [[x.strip(" *_") for x in line.split("|")[1:-1]] for line in lines if "| " in line]
        return {x[1]: x[2:] for x in cells if x[0].isdigit()}, lines

    return report


def test_a_users_runs_join_the_published_entries_on_their_graph(report_as_mine, findings, tmp_path):
    ranked, lines = report_as_mine()
    (name,) = [x for x in ranked if "my_models.Net" in x]
    assert ranked[name] == ranked["RUNG"]
    assert "GCN" in ranked
    assert not any("citeseer" in line for line in lines if line.startswith("#"))
    assert any(f"{name} ranks" in x for x in findings(tmp_path / "mine.csv"))


def test_no_part_of_a_users_sweep_gets_a_rank_or_moves_a_published_entry(report_as_mine):
    def board(*edits):
        ranked, lines = report_as_mine(*edits)
        return list(ranked.items()), [x for x in lines if "The floor is" in x]

    whole, floor = board()
    published = [x for x in whole if "my_models.Net" not in x[0]], floor
    lost = dict.fromkeys(("test_acc", "floor_acc", "floor_model", "mlp_acc"), "")
    assert board(lambda x: x["seed"] == "2" and x) == published
    assert board(lambda x: x if x["seed"] == "0" else x | lost | {"status": "missing"}) == published
    failed = lost | {"status": "failed"}
    assert board(lambda x: None, lambda runs: [x | failed for x in runs[:9]]) == published


def test_a_board_of_the_release_shows_every_run_and_ranks_none():
    blocks = blocks_of(make_report(find_studies(*collect([RELEASED]))))
    assert blocks[0].warning
    (rows,) = (by_entry(x) for x in blocks if "rank" in getattr(x, "header", ()))
    with RELEASED.open(newline="", encoding="utf-8") as file:
        stored = list(csv.DictReader(file))
    assert len(stored) == 10
    for run in stored:
        name = {"worst_case": "", "transfer": "transfer, ", "meta_pgd": "poison, "}[run["attack"]]
        column = f"{name}{float(run['rate']):.0%}"
        row = rows[run["model"].upper()]
        assert (row["rank"], row[column][:4]) == ("–", f"{100 * float(run['test_acc']):.1f}")


def test_the_stored_flips_of_the_release_still_open():
    stored = transfer.read_flips(transfer.PUBLISHED)
    assert len({setting for setting, *_ in stored}) == 7
    assert all(pairs.shape[1] <= budget for (_, budget, _), pairs in stored.items())


def test_a_plain_table_pools_transfers_over_splits_but_not_over_releases(record, tables):
    def met(split, rate, release):
        settings = {"protocol__name": "evasion", "dataset__split_seed": split, "attack__rate": rate}
        flips = {"attack__name": "transfer", "attack__flips_hash": f"{release} {split} {rate}"}
        record(0.7, split=str(split), **settings, **flips)

    for split in SPLITS:
        for rate in (0.05, 0.1):
            met(split, rate, "first")
    assert len(tables()[0].rows) == 2
    met(1, 0.1, "second")
    assert "flips_hash=second 1 0.1" in str(tables()[0].rows)
