import csv
import re
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from fgnn.papers import reported

BUDGETS = {"cora": (60, 20), "citeseer": (90, 10), "pubmed": (200, 100), "computers": (300, 150)}


def injection(dataset="cora", attack="pgd_gia", white_box=False):
    nodes, edges = BUDGETS[dataset]
    given = {"protocol__name": "inductive", "dataset__name": dataset, "dataset__split_seed": 0}
    given |= {"attack__name": attack, "attack__rate": None}
    budget = {"attack__nodes": nodes, "attack__edges": edges, "attack__white_box": white_box}
    return given if attack == "none" else given | budget | {"attack__target": "test"}


def test_every_reported_cell_stands_under_its_own_run(record, sweep, tables):
    paths = defaultdict(list)
    for row in csv.DictReader(Path(reported.__file__).with_name("reported.csv").open()):
        given = {"dataset__name": row["dataset"], "attack__rate": float(row["rate"] or 0)}
        if row["table"] != "1":
            given = injection(row["dataset"], row["attack"], row["table"] == "3")
        given |= {"model__name": row["model"], "defense__name": row["defense"]}
        given |= {"solver__T": int(row["table"]) + len(row["dataset"])}
        paths[row["table"]].append(record((float(row["mean"]) + 1.5) / 100, **given))
    for table, own in paths.items():
        sweep(f"table{table}", own, paper_table=table)
    rows = [row for table in tables() for row in table.rows if row[1] == "difference"]
    assert [cell for row in rows for cell in row[3:]] == ["+1.50"] * 334


@pytest.mark.parametrize(
    "change",
    [
        {"attack__nodes": 30},
        {"attack__edges": 5},
        {"attack__white_box": True},
        {"attack__target": "val"},
        {"protocol__name": "evasion"},
    ],
)
def test_another_injection_is_not_set_beside_the_papers(change, record, sweep, tables):
    record(0.5, **injection() | change)
    sweep("table2", paper_table="2")
    assert len(tables()[0].rows) == 1


def test_no_budget_and_a_budget_are_two_cells(record, tables):
    record(0.8, **injection() | {"attack__nodes": 0, "attack__edges": None})
    record(0.4, **injection())
    assert [row[2:] for row in tables()[0].rows] == [["0", "80.00 (n=1)"], ["60", "40.00 (n=1)"]]


def test_a_sweeps_table_has_its_command_its_time_and_its_tally(record, sweep, tables):
    record(0.6147, metrics={"cpu_seconds": 3600, "run_seconds": 1})
    record(0.1, metrics={"run_seconds": 1800}, model__name="gcn")
    arguments = ["+sweeps=table1", "seed=range(3)", "output_dir=/home/me", "hydra/launcher=joblib"]
    sweep("table1", paper_table="1", arguments=arguments)
    assert tables()[0].notes[-4:] == [
        "Measured cells within 3 points of the paper, or above it: 1 of 2.",
        "Attacker (metattack): is not made for the victim, has no test labels, acts before "
        "training.",
        "Command: fgnn run +sweeps=table1 'seed=range(3)'",
        "Machine time: 1.5 h for 2 runs.",
    ]


def interval(tables):
    return [float(x) for x in re.findall(r"[+-][\d.]+", tables()[1].rows[0][-1])]


def twins(record, fractional, integer):
    """Accuracies by attacked graph and seed."""
    for graph, seed in np.ndindex(fractional.shape):
        record(fractional[graph, seed], seed=seed, attack__seed=graph)
        twin = {"model__name": "grand", "model__twin_of": "f_grand", "solver__beta": 1}
        record(integer[graph, seed], seed=seed, attack__seed=graph, **twin)


@pytest.mark.parametrize(
    ("graphs", "by_graph", "by_seed", "axis"), [(1, 0, 1, 0), (4, 1, 0, 1), (4, 0, 1, 0)]
)
def test_the_interval_is_scipys_over_whichever_varies(
    graphs, by_graph, by_seed, axis, record, tables
):
    noise = np.random.default_rng(0).normal
    integer = 0.5 + noise(0, 0.03, (graphs, 5))
    gain = noise(0, 0.05 * by_graph, (graphs, 1)) + noise(0, 0.05 * by_seed, (1, 5))
    fractional = integer + gain + noise(0.04, 0.002, integer.shape)
    twins(record, fractional, integer)
    record(0.99, seed=9, attack__seed=0)  # has no partner
    test = stats.ttest_rel(100 * fractional.mean(axis), 100 * integer.mean(axis))
    expected = [100 * (fractional - integer).mean(), *test.confidence_interval()]
    # The rounding, and the small variance along the other axis, which is added.
    assert interval(tables) == pytest.approx(expected, abs=0.01)


def test_each_order_is_compared_with_the_twin_of_its_own_settings(record, tables):
    for T, beta in product([4, 10], [0.2, 0.6]):
        record(0.5 + T / 100 - beta / 10, solver__T=T, solver__beta=beta)
        record(0.4 + T / 50, solver__T=T, model__name="grand", solver__beta=1)
    assert tables()[1].rows[0][3:] == [f"{x} (n=1)" for x in ("+4.00", "+0.00", "-2.00", "-6.00")]


def test_many_settings_go_into_the_rows(record, tables):
    for hidden, rate in product(range(1, 13), [0, 0.1]):
        record(0.5 + (hidden if rate else -hidden) / 100, "ok", model__name="mlp",
               model__hidden=hidden, attack__rate=rate)  # fmt: skip
    (table,) = tables()
    assert table.header == ["dataset", "model", "metattack 0", "metattack 0.1"]
    assert table.rows[9] == ["cora", "MLP (hidden=10)", "40.00 (n=1)", "60.00 (n=1)"]
    assert table.marks == {(0, 2): 1, (1, 2): 2, (11, 3): 1, (10, 3): 2}


@pytest.mark.parametrize(
    ("loader", "rows"), [("fgnn.data.published.load", 2), ("fgnn.data.files.load", 1)]
)
def test_a_users_graph_called_cora_is_not_set_beside_the_papers(loader, rows, record, tables):
    record(0.5, dataset___target_=loader)
    assert len(tables()[0].rows) == rows


def test_two_splits_of_a_users_function_are_not_pooled(record, tables):
    for split in ("one", "two"):
        record(0.5, split=split, dataset___target_="my_data.load")
    assert [row[3] for row in tables()[0].rows] == ["50.00 (n=1)"] * 2
