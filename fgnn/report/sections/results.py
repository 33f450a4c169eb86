"""A table for each of a sweep's metrics, with the published numbers under ours."""

from collections.abc import Iterator

import pandas as pd

from fgnn.analysis.summary import rank_rows
from fgnn.papers import reported
from fgnn.papers.drop_rate import drop_rates, mean_drop_rates
from fgnn.report.document import Table
from fgnn.report.floor import floor_notes
from fgnn.report.metrics import Metric
from fgnn.report.study import Study
from fgnn.report.tables import origin, pivot, pool, remarks_on
from fgnn.results.runs import Run

PLACE = 10
MAX_COLUMNS = 10  # of models; with more, they go into the rows

_DROP_NOTES = [
    "DR in %: (Acc₀ − Acc) / Acc₀, where Acc₀ is plain GCN's clean accuracy. Lower is better.",
    "mDR is the mean over the rates above it, and needs them all.",
]
_NO_BASELINE = "Dropping rates need plain GCN at rate 0, in one setting only. Not so for: {}."


def blocks(study: Study) -> Iterator[Table]:
    remarks = remarks_on(study.runs)
    if "dr" in study.metrics:
        runs = study.measure(Metric(study.score))
        clean = [x.is_clean and x.is_plain("gcn") and x.status == "ok" for x in runs.run]
        rates = drop_rates(runs[runs.budget > 0], runs[clean])
        left_out = sorted(set(rates.dataset[rates.baseline.isna()]))
        if left_out and (study.name or any(x.settings["model.name"] == "gcn" for x in study.runs)):
            remarks.append(_NO_BASELINE.format(", ".join(left_out)))

    for index, metric in enumerate(map(Metric, study.metrics)):
        title = f"{study.title}: {metric.words}" if index else study.title
        notes = remarks + (origin(study.runs, study.commands) if study.name and not index else [])
        if metric.key != "dr":
            yield _table(study, metric, title, notes)
        elif rates.baseline.notna().any() or not index:
            cells = _drop_cells(rates.dropna(subset="baseline"))
            yield pivot(title, cells, study.labels, study.models, _DROP_NOTES + notes, "–")


def _table(study: Study, metric: Metric, title: str, remarks: list[str]) -> Table:
    cells = pool(study.measure(metric), ["row", "column"])
    if metric.is_accuracy or metric.is_time:
        cells = rank_rows(cells, lowest=metric.is_time)
    comments, notes = _published(study, cells, metric)
    spread = f"{metric.label}: mean ± sample standard deviation over n seeds."
    notes = [spread, *floor_notes(study.frame, study.floors, metric), *notes]
    if metric.key == "val_acc" and any(x.value("attacked_val") is not None for x in study.runs):
        notes.append("This is measured on the clean graph, before the attack.")
    if metric.is_time:
        notes.append(_timed_on(study.runs))
    conditions = list(cells.condition.unique())
    if comments or len(study.models) <= max(MAX_COLUMNS, len(conditions)):
        cells = pd.concat([cells, *comments])
        return pivot(title, cells, study.labels, study.models, notes + remarks)
    # A row for each dataset and model, and a column for each attack.
    rows = pd.factorize(cells.dataset)[0] * len(study.models) + cells.column
    cells = cells.assign(row=rows, label=cells.model, model=cells.condition)[cells.text != ""]
    labels = {"dataset": "dataset", "label": "model"}
    return pivot(title, cells, labels, conditions, notes + remarks)


def _published(
    study: Study, cells: pd.DataFrame, metric: Metric
) -> tuple[list[pd.DataFrame], list[str]]:
    """The cells that go under ours, with the published numbers and the differences; and notes."""
    theirs = cells.run.map(lambda run: reported.beside(run, study.paper_table, metric.key)).dropna()
    if theirs.empty:
        return [], []
    under = cells.loc[theirs.index].assign(dataset="", rank=float("nan"))
    comments = [under.assign(row=under.row + 0.1, attack="paper", text=[x.text for x in theirs])]
    notes = [reported.CREDIT, *(x.note for x in theirs if x.note)]
    # Only a paper's own sweep repeats its experiment, and times depend on the machine.
    if study.name and metric.is_accuracy:
        gaps = (under["mean"] - [x.mean for x in theirs]).dropna()
        texts = gaps.map("{:+z.2f}".format)
        comments.append(under.assign(row=under.row + 0.2, attack="difference", text=texts))
        if reached := [round(gap, 2) >= -reported.TOLERANCE for gap in gaps]:
            notes.append(
                f"Measured cells within {reported.TOLERANCE} points of the paper, or above it: "
                f"{sum(reached)} of {len(reached)}."
            )
    return comments, notes


def _drop_cells(rates: pd.DataFrame) -> pd.DataFrame:
    """A row for each attacked rate, and one for their mean."""
    after = rates.groupby(["dataset", "attack"]).row.transform("max") + 0.5
    means = mean_drop_rates(rates).assign(row=after, budget_text="mDR")
    cells = pd.concat([rates, means], ignore_index=True)
    cells["mean"] = 100 * cells.value
    absent = cells.status.where(cells.status == "not applicable", "–")
    cells["text"] = absent.mask(cells.value.notna(), cells["mean"].map("{:.2f}".format))
    return rank_rows(cells, lowest=True)


def _timed_on(runs: list[Run]) -> str:
    """A note on the hardware, which is no part of a run's identity but decides its times."""
    keys = ("device", "hardware", "kernels", "threads")
    origins = (run.record["provenance"] for run in runs if run.status == "ok")
    setups = sorted({", ".join(f"{key} {x.get(key)}" for key in keys) for x in origins})
    warning = "Warning: these times mix several set-ups" if len(setups) > 1 else "Timed with"
    return f"{warning}: {'; '.join(setups) or 'no run'}."
