"""Each fractional model minus its integer-order twin, with a 95% interval."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pandas as pd

from fgnn.analysis.summary import clustered_intervals, differences
from fgnn.report.document import Block, Note
from fgnn.report.metrics import Metric
from fgnn.report.study import Study
from fgnn.report.tables import CLUSTERS, caveats, gap_text, headings, pivot
from fgnn.results.runs import VICTIM, varying

PLACE = 20

_NOTES = [
    "Test accuracy in points, with its 95% interval: Student's t over n runs paired by their seeds."
]
_OF_ANY_TWINS = {"model.name", "model.twin_of", "solver.beta"}
_CELL = ["row", "column"]


def blocks(study: Study) -> Iterator[Block]:
    cells = study.frame.drop_duplicates(_CELL)
    if study.score not in study.metrics or not (twins := list(_twins(cells))):
        return
    links = pd.DataFrame([(x.row, x.column, y.column) for x, y in twins], columns=[*_CELL, "twin"])
    runs, seeds = study.measure(Metric(study.score)), ["seed", "attack_seed", "split_seed"]
    pairs = differences(runs.merge(links), runs.assign(twin=runs.column), ["row", "twin", *seeds])
    if pairs.empty:
        return
    gains = clustered_intervals(pairs, _CELL)
    texts = gains[_CELL].assign(text=list(map(gap_text, gains.itertuples())))
    cells = cells.merge(links).merge(texts, how="left").fillna({"text": "no pair"})
    notes = _NOTES + [CLUSTERS] * any(gains.graphs > 1)
    unlike = {key for x, y in twins for key in varying([x.run.settings, y.run.settings], VICTIM)}
    if unlike := unlike - _OF_ANY_TWINS:
        notes.append(f"Besides β, some twins differ in {', '.join(sorted(unlike))}.")
    title = f"{study.title}: fractional minus integer order"
    yield pivot(title, cells, study.labels, headings(cells), notes)
    yield from _finding(gains, runs)


def _twins(cells: pd.DataFrame) -> Iterator[tuple[Any, Any]]:
    """Each cell with its twin's. Of several, that is the one that differs in β alone."""
    candidates = defaultdict(list)
    for cell in cells.itertuples():
        settings = cell.run.settings
        # An export may lack twin_of. But f_custom and custom are unrelated.
        by_name = f"f_{settings['model.name']}".removesuffix("f_custom")
        twin_of = settings.get("model.twin_of", by_name)
        key = cell.row, twin_of, settings["defense.name"]
        candidates[key, ""].append(cell)
        candidates[key, cell.run.victim(*_OF_ANY_TWINS)].append(cell)
    for cell in cells.itertuples():
        key = cell.row, cell.run.settings["model.name"], cell.run.settings["defense.name"]
        if len(found := candidates[key, ""]) > 1:
            found = candidates[key, cell.run.victim(*_OF_ANY_TWINS)]
        if len(found) == 1:
            yield cell, found[0]


def _finding(gains: pd.DataFrame, runs: pd.DataFrame) -> Iterator[Note]:
    """A count of the attacked cells that have an interval, by the side of 0 on which it lies."""
    gains = gains[[not run.is_clean for run in gains.run]].dropna(subset="margin")
    if gains.empty:
        return
    ahead, behind = (sum((side * gains["mean"] - gains.margin).round(9) > 0) for side in (1, -1))
    text = (
        f"Under attack, the fractional model is measurably ahead of its integer-order twin in "
        f"{ahead} of {len(gains)} comparisons, and behind it in {behind} (95% intervals, not "
        "corrected for their number)."
    )
    columns = {*gains.column, *gains.twin}
    compared = runs.run[runs.row.isin(gains.row) & runs.column.isin(columns)]
    yield Note(" ".join([text, *caveats(list(compared))]), finding=True)
