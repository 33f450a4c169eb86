"""The dropping rate of the ST-SparseGCN paper, as reconstructed from its prose.

DR(r) = (Acc₀ − Acc(r)) / Acc₀, where Acc₀ is plain GCN's clean accuracy for every defender. So it
can be negative, and lower is better. mDR is its mean over the attacked rates.
"""

import statistics
from collections import defaultdict

from fgnn.report.cells import Cells, Column, row_order
from fgnn.report.document import Marks, best_two
from fgnn.report.runs import Run, measured

NOTES = [
    "DR in %: (Acc₀ − Acc) / Acc₀, where Acc₀ is plain GCN's clean accuracy. Lower is better.",
    "mDR is the mean over the rates above it, and needs them all.",
]
NO_BASELINE = "Dropping rates need plain GCN at rate 0, in one setting only. Not so for: {}."


def drop_rate_rows(cells: Cells, columns: list[Column]) -> tuple[list[list[str]], list[str]]:
    """A row for each attacked rate and one for their mean; and the datasets without an Acc₀."""
    series = defaultdict(list)
    for dataset, attack, rate in sorted({row for row, _ in cells}, key=row_order):
        if rate:
            series[dataset, attack].append(rate)

    rows, left_out = [], []
    for (dataset, attack), rates in series.items():
        clean = _clean_accuracy(cells, dataset)
        if not clean:
            left_out.append(dataset)
            continue
        lines = [[cells.get(((dataset, attack, rate), x), []) for x in columns] for rate in rates]
        drops = [[_drop(clean, _accuracy(cell)) for cell in line] for line in lines]
        for rate, line, values in zip(rates, lines, drops, strict=True):
            rows.append([dataset, attack, f"{rate:g}", *map(_text, values, line)])
        means = (None if None in x else statistics.mean(x) for x in zip(*drops, strict=True))
        rows.append([dataset, attack, "mDR", *map(_text, means, lines[0])])
    return rows, sorted(set(left_out))


def marks(rows: list[list[str]]) -> Marks:
    found: Marks = {}
    for index, row in enumerate(rows):
        drops = [float(text) if text[-1].isdigit() else None for text in row[3:]]
        found |= best_two(drops, index, 3, lowest=True)
    return found


def _clean_accuracy(cells: Cells, dataset: str) -> float | None:
    """None unless plain GCN has one setting. Rate 0 of each attack repeats the same trainings."""
    plain = [
        (column, run)
        for ((name, attack, rate), column), runs in cells.items()
        if name == dataset and (rate == 0 or attack == "none")
        for run in runs
        if (run.settings["model.name"], run.settings["defense.name"]) == ("gcn", "none")
        and run.status == "ok"
    ]
    if len({column for column, _ in plain}) != 1:
        return None
    by_seeds = {(x.settings["seed"], x.settings.get("dataset.split_seed")): x for _, x in plain}
    return _accuracy(list(by_seeds.values()))


def _accuracy(runs: list[Run]) -> float | None:
    values = measured(runs, "test_acc")
    return statistics.mean(values) if values else None


def _drop(clean: float, accuracy: float | None) -> float | None:
    return None if accuracy is None else (clean - accuracy) / clean


def _text(drop: float | None, runs: list[Run]) -> str:
    if drop is not None:
        return f"{100 * drop:.2f}"
    return "not applicable" if runs and runs[0].status == "not applicable" else "–"
