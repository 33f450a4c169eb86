"""What smoothing has certified, beside what an attack on the same smoothed model has left."""

from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd

from fgnn.analysis.nodes import against_order_one
from fgnn.analysis.summary import summarise
from fgnn.report import charts
from fgnn.report.document import Block, Figure, Table
from fgnn.report.study import Study
from fgnn.report.tables import interval_text
from fgnn.results.certificates import certified_accuracy, certified_at
from fgnn.results.labels import measure
from fgnn.results.runs import Run

PLACE = 27
RADII = (1, 2, 4, 8, 16, 32)

Columns = dict[str, Callable[[Run], float]]  # by their headings

_SPREAD = "mean ± sample standard deviation over n seeds"
_SCORE = "The score sums the certified share over all numbers of additions and deletions but none."
_SEPARATELY = (
    "A certificate holds for each node separately, for the smoothed model, and with probability "
    "1 − alpha. It bounds the accuracy from below against any attack of that size, and one attack "
    "bounds it from above."
)


def blocks(study: Study) -> Iterator[Block]:
    runs = study.frame[[run.value("certified_score") is not None for run in study.frame.run]]
    if runs.empty:
        return
    # A victim has one certificate, whatever attack it then meets.
    victims = runs.drop_duplicates(["dataset", "column", "seed", "split_seed"])
    victims = victims.assign(row=pd.factorize(victims.dataset)[0], attack_seed=-1)
    columns = _columns(list(victims.run))
    notes = [f"In % of the test nodes, those that are right and certified: {_SPREAD}."]
    title, labels = f"{study.title}: certified accuracy", {"dataset": "dataset"}
    yield _table(title, victims, labels, columns, [*notes, _SCORE, _SEPARATELY])
    yield from _by_order(study, victims, columns)
    yield from _beside_attacks(study, runs)
    yield from _plots(victims)


def _columns(runs: list[Run]) -> Columns:
    """Only radii at which some run certifies a node, and the first of each kind."""
    columns = {"accuracy": _clean_accuracy, "abstains": _percent("abstain_share")}
    for kind, (additions, deletions) in {"addition": (1, 0), "deletion": (0, 1)}.items():
        for radius in RADII:
            certified = partial(_certified, changes=(additions * radius, deletions * radius))
            if radius == 1 or any(map(certified, runs)):
                columns[f"{radius} {kind}{'s' * (radius > 1)}"] = certified
    return columns | {"score": lambda run: run.value("certified_score") or 0}


def _table(
    title: str, runs: pd.DataFrame, labels: dict[str, str], columns: Columns, notes: list[str]
) -> Table:
    """A row for each row and model of `runs`."""
    texts = []
    for value_of in columns.values():
        cells = summarise(runs.assign(value=list(map(value_of, runs.run))), ["row", "column"])
        cells = cells.sort_values(["row", "column"])
        texts.append([_mean_text(x.mean, x.std) for x in cells.itertuples()])
    heads = cells[[*labels, "model", "n"]].astype(str).to_numpy().tolist()
    rows = [[*head, *row] for head, *row in zip(heads, *texts, strict=True)]
    return Table(title, [*labels.values(), "model", "n", *columns], len(labels) + 1, rows, notes)


def _by_order(study: Study, victims: pd.DataFrame, columns: Columns) -> Iterator[Table]:
    texts = []
    for value_of in columns.values():
        gains = against_order_one(victims.assign(value=list(map(value_of, victims.run))))
        if gains.empty:
            return
        gains = gains.sort_values(["row", "column"])
        texts.append(list(map(interval_text, gains.itertuples())))
    heads = gains[["dataset", "model", "n"]].astype(str).to_numpy().tolist()
    rows = [[*head, *row] for head, *row in zip(heads, *texts, strict=True)]
    note = (
        "Each order β minus the same model at β = 1, with the same T and training. The 95% "
        "interval is Student's t over n runs paired by their seeds, which also share their noise."
    )
    title = f"{study.title}: certified accuracy, fractional minus integer order"
    yield Table(title, ["dataset", "model", "n", *columns], 2, rows, [note])


def _beside_attacks(study: Study, runs: pd.DataFrame) -> Iterator[Table]:
    for nodes, words in (("target", "the targets"), ("test", "the test nodes")):
        own = measure(runs, f"certified_{nodes}_acc").dropna(subset="value")
        if own.empty or (own := own[[not run.is_clean for run in own.run]]).empty:
            continue
        keys = {"clean": "clean_", "attacked (upper bound)": "", "certified (lower)": "certified_"}
        columns = {name: _percent(f"{prefix}{nodes}_acc") for name, prefix in keys.items()}
        notes = [
            f"Accuracy in % on {words}, of one smoothed model: {_SPREAD}.",
            "A target with its own copy of the graph counts as certified if it withstands its "
            "whole budget, split in any way between additions and deletions. On a shared graph a "
            "node must withstand the attack's whole budget, as if all were aimed at it. That is "
            "far more than the attack does to it, so the bounds lie far apart.",
        ]
        title = f"{study.title}: certificate and attack on {words}"
        yield _table(title, own, study.labels, columns, notes)


def _plots(victims: pd.DataFrame) -> Iterator[Figure]:
    for axis, kind in enumerate(("additions", "deletions")):
        points = victims.assign(panel=victims.dataset)
        limit = max(certified_accuracy(run.record["curves"]).shape[axis] for run in points.run)
        points = points.merge(pd.DataFrame({"x": range(limit + 1)}), how="cross")
        changes = [(0, x) if axis else (x, 0) for x in points.x]
        points["value"] = list(map(_certified, points.run, changes))
        if charts.is_legible(points := charts.by_model(points, victims)):
            x_label, y_label = f"Edge {kind}", "Certified accuracy in %"
            caption = f"The test nodes that are right and certified, by {kind}: {charts.SPREAD}."
            draw = partial(charts.draw_lines, points=points, x_label=x_label, y_label=y_label)
            yield Figure(f"certified-by-{kind}", caption, draw)


def _certified(run: Run, changes: tuple[int, int]) -> float:
    return 100 * certified_at(run, *changes)


def _clean_accuracy(run: Run) -> float:
    clean = run.value("clean_test")
    return _percent("test")(run) if clean is None else 100 * clean


def _percent(metric: str) -> Callable[[Run], float]:
    return lambda run: 100 * (run.value(metric) or 0)


def _mean_text(mean: float, deviation: float) -> str:
    return f"{mean:.2f}" + (f" ± {deviation:.2f}" if pd.notna(deviation) else "")
