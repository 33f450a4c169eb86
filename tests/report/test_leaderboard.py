"""The leaderboard's arithmetic on made-up runs, and a user's entry among the published ones."""

import csv

import numpy as np
import pytest

from fgnn.report.sections import leaderboard

SPLITS = (1, 2, 3)
FLOOR = 0.6
# The accuracy falls in a straight line from 0.8, by so much up to 15% of the edges, on each split.
FALLS = {"rung": (0.06, 0.05, 0.07), "gat": (0.14, 0.17, 0.15), "gcn": (0.15, 0.16, 0.17)}


def area(fall):
    return (0.8 - fall / 2 - FLOOR) / (1 - FLOOR)


@pytest.fixture
def enter(record):
    def write(model, split, rate, accuracy, attack="worst_case", clean=0.8, **more):
        settings = {"protocol__name": "evasion", "dataset__split_seed": split, "solver__beta": None}
        settings |= {"model__name": model, "attack__name": attack, "attack__rate": rate} | more
        return record(accuracy, split=str(split), metrics={"clean_test_acc": clean}, **settings)

    return write


@pytest.fixture
def board(enter, sweep, tables):
    """Enters the `FALLS` and the MLP. Gives a function for the standings, by model and column."""
    for place, split in enumerate(SPLITS):
        for rate in (0.05, 0.1, 0.15):
            enter("mlp", split, rate, FLOOR, clean=FLOOR)
            for model, falls in FALLS.items():
                enter(model, split, rate, 0.8 - falls[place] * rate / 0.15)

    def standings():
        sweep("leaderboard", title="Leaderboard")
        table = tables()[0]
        return {row[1]: dict(zip(table.header, row, strict=True)) for row in table.rows}

    return standings


def test_entries_rank_by_their_area_and_noise_is_named(board):
    rows = board()
    assert list(rows) == ["RUNG", "GAT", "GCN", "MLP"]
    for model, falls in FALLS.items():
        assert rows[model.upper()]["RAUC"] == f"{np.mean(list(map(area, falls))):.3f}"
    areas = np.array([*(list(map(area, x)) for x in FALLS.values()), [0, 0, 0]])
    noise = np.sqrt((areas - areas.mean(0)).var(axis=1).sum() * 3 / 6)
    margin = 4.896 * noise / np.sqrt(3)  # Tukey's q for 4 means and 6 degrees of freedom
    low, high = 0.125 - margin, 0.125 + margin
    assert rows["RUNG"]["RAUC minus GCN"] == f"+0.125 [{low:+.3f}, {high:+.3f}]"
    assert [x["noise against"] for x in rows.values()] == ["none", "3", "2", "none"]
    assert (rows["RUNG"]["clean"], rows["RUNG"]["10%"]) == ("80.0", "76.0")


def test_a_transfer_that_beats_the_ensemble_counts_at_its_budget_and_above(board, enter, tables):
    for split in SPLITS:
        for model in ["mlp", *FALLS]:
            left = 0.5 if model == "rung" else 0.8
            made_for = {"member": "GCN"}
            clean = FLOOR if model == "mlp" else 0.8
            enter(model, split, 0.05, left, "transfer", clean, perturbation=made_for)
    rows = board()
    assert [rows["RUNG"][x] for x in ("rank", "5%", "10%")] == ["3", "50.0", "50.0"]
    assert [(x[0], x[3]) for x in tables()[1].rows] == [("RUNG", "GCN")] * 3


@pytest.fixture
def transfer(enter):
    def write(model, split, rate, left, release="first"):
        clean = FLOOR if model == "mlp" else 0.8
        flips = {
            "attack__flips_hash": f"{release} {split} {rate}",
            "perturbation": {"member": "GCN"},
        }
        enter(model, split, rate, min(left, clean), "transfer", clean, **flips)

    return write


def test_each_split_has_its_own_stored_flips_and_the_worst_release_counts(board, transfer):
    for split in SPLITS:
        for model in ["mlp", *FALLS]:
            transfer(model, split, 0.05, 0.7)
        transfer("rung", split, 0.05, 0.65, release="second")
    rows = board()
    assert [rows[x]["5%"] for x in ("RUNG", "GCN")] == ["65.0", "70.0"]
    assert sorted(x["rank"] for x in rows.values()) == list("1234")


def test_a_plain_table_pools_transfers_over_splits_but_not_over_releases(transfer, tables):
    for split in SPLITS:
        for rate in (0.05, 0.1):
            transfer("gcn", split, rate, 0.7)
    assert len(tables()[0].rows) == 2
    transfer("gcn", 1, 0.1, 0.6, release="second")
    assert "flips_hash=second 1 0.1" in str(tables()[0].rows)


def test_an_entry_that_skips_an_attack_or_a_split_has_no_rank(board, enter):
    for rate in (0.05, 0.1, 0.15):
        for split in SPLITS:
            if split != 3:
                enter("sage", split, rate, 0.8)
            if rate != 0.1:
                enter("appnp", split, rate, 0.8)
    ranks = {model: row["rank"] for model, row in board().items()}
    assert (ranks["RUNG"], ranks["GraphSAGE"], ranks["APPNP"]) == ("1", "–", "–")


def test_poison_is_shown_and_counts_for_no_rank(board, enter):
    for split in SPLITS:
        enter("rung", split, 0.1, 0.1, "meta_pgd", protocol__name="poisoning")
    row = board()["RUNG"]
    assert (row["rank"], row["10%"], row["poison 10%"]) == ("1", "76.0", "10.0")


def test_an_entry_with_other_training_is_named(board, enter, tables):
    enter("sage", 1, 0.1, 0.8, train__epochs=5000)
    board()
    assert "Not trained and tuned as the others are: GraphSAGE." in tables()[0].notes


def test_a_users_runs_join_the_published_entries_on_their_graph(fgnn, tmp_path):
    with leaderboard.PUBLISHED.open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    own = {"model": "custom", "model._target_": "my_models.Net", "id": ""}
    mine = [x | own for x in rows if (x["dataset"], x["model"]) == ("cora", "gat")]
    with (tmp_path / "mine.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(mine)
    lines = fgnn("report", tmp_path / "mine.csv").out.splitlines()
    cells = [[x.strip() for x in line.split("|")[1:-1]] for line in lines if line.startswith("|")]
    ranked = {x[1]: x[2:8] for x in cells if x[0].isdigit()}
    (name,) = [x for x in ranked if "my_models.Net" in x]
    assert ranked[name] == ranked["GAT"]
    assert {"APPNP", "MLP"} < set(ranked)
    assert not any("citeseer" in line for line in lines if line.startswith("#"))
