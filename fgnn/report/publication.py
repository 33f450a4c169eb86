"""One table as a paper would print it: chosen models, in a chosen order, under chosen names."""

import re
from dataclasses import dataclass, field, replace

import pandas as pd

from fgnn.analysis.floor import Floors
from fgnn.analysis.summary import gaps_from, rank_rows
from fgnn.console import say
from fgnn.errors import DataError, SettingError
from fgnn.report.document import Table
from fgnn.report.floor import NO_FLOOR, floor_notes
from fgnn.report.metrics import Metric
from fgnn.report.tables import CLUSTERS, gap_text, headings, pivot, pool, remarks_on
from fgnn.results.labels import label_runs, measure
from fgnn.results.runs import Run, short
from fgnn.results.threats import budget_text

# Datasets and attacks, as papers spell them. Any other name stays as it is.
_SPELLED = {"cora_ml": "Cora-ML", "cora_like": "Cora-like", "none": "Clean"}
_SPELLED |= {"prbcd": "PR-BCD", "grbcd": "GR-BCD", "lrbcd": "LR-BCD", "meta_pgd": "Meta-PGD"}
_SPELLED |= {"pgd_gia": "PGD-GIA", "metagia": "MetaGIA", "minmax": "Min-Max"}
_SPELLED |= {"worst_case": "Ensemble"}
_SPELLED |= {x: x.upper() for x in ("dice", "pgd", "tdgia")}
_CAPITALISED = "cora citeseer pubmed polblogs computers chameleon squirrel actor minesweeper "
_CAPITALISED += "tolokers synthetic metattack nettack random features"
_SPELLED |= {x: x.capitalize() for x in _CAPITALISED.split()}


@dataclass(frozen=True)
class Layout:
    """The options of `fgnn table`. A model is given by its heading in a report, or by its name.

    Attributes:
        metric: What the cells show.
        models: Those to show, in their order. Empty for all.
        names: New names for models, datasets and attacks.
        ours: The models to mark as the author's.
        baseline: The model that is subtracted from the others, in a line under each row.
        transpose: Whether the models are the rows, and the attacks the columns.
        caption: In place of the one that describes the table.
        label: The key of LaTeX's \\label.
    """

    metric: str = "test_acc"
    models: list[str] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)
    ours: list[str] = field(default_factory=list)
    baseline: str | None = None
    transpose: bool = False
    caption: str | None = None
    label: str = "tab:results"

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w:.-]+", self.label, re.ASCII):
            raise SettingError(
                f"--label {self.label!r} is no key for LaTeX. Use letters, digits and _ : . - only."
            )


def paper_table(runs: list[Run], layout: Layout, floors: Floors) -> Table:
    """The table of some runs under one protocol.

    Args:
        runs: Also those without a result, which their cells count.
        layout: What to show, and how.
        floors: The MLP's scores.
    """
    metric = Metric(layout.metric)
    frame, baseline = _chosen(label_runs(runs), layout)
    _check_metric(metric.key, list(frame.run))
    frame = measure(frame, metric.key, metric.scale)
    cells = pool(frame, ["row", "column"]).assign(is_gap=False)
    if metric.is_accuracy or metric.is_time:
        cells = rank_rows(cells, lowest=metric.is_time)
    notes = ["Mean ± sample standard deviation over n runs."]
    if baseline:
        gaps = gaps_from(frame, baseline)
        cells = pd.concat([cells, _gap_cells(cells, gaps, baseline)], ignore_index=True)
        notes.append(
            f"vs. {baseline}: the difference from it with its 95% interval, by Student's t over "
            "the runs paired by seed, not corrected for the number of cells."
        )
        notes += [CLUSTERS] * any(gaps.graphs > 1)
    arrange = _models_down if layout.transpose else _models_across
    cells, labels, columns = arrange(cells, f"vs. {baseline}")
    caption = layout.caption or _caption(frame, metric)
    table = pivot(caption, cells, labels, columns, notes + _remarks(frame, metric, floors), "–")
    return replace(table, label=layout.label)


def _check_metric(key: str, runs: list[Run]) -> None:
    """Refuse a metric for which none of the `runs` has a number."""
    stored = (x for run in runs if run.status == "ok" for x in run.record["metrics"].items())
    known = sorted({name for name, value in stored if isinstance(value, int | float)})
    is_curve = re.fullmatch(r"\w+@\d+", key) and any(x.value(key) is not None for x in runs)
    if key not in known and not is_curve:
        remedy = f"Choose from: {', '.join(known)}." if known else "Finish some first."
        raise DataError(f"--metric {key}: none of these runs has it. {remedy}")


def _chosen(frame: pd.DataFrame, layout: Layout) -> tuple[pd.DataFrame, str | None]:
    """The runs of the shown models under their new names, and the baseline's new name."""
    ours = [_find(x, frame, "--ours") for x in layout.ours]
    order = [_find(x, frame, "--models") for x in layout.models]
    order = order or [x for x in headings(frame) if x not in ours]
    baseline = [_find(x, frame, "--baseline") for x in [layout.baseline] if x is not None]
    shown = list(dict.fromkeys([*(x for x in baseline if x not in order), *order, *ours]))
    if baseline == shown:
        raise SettingError(f"--baseline needs another model beside {shown[0]}: add one.")
    places = {*frame.dataset, *frame.attack}
    places |= {x.partition(" (")[0] for x in places}
    given = {_find(x, frame, "--rename"): new for x, new in layout.names.items() if x not in places}
    names = {x: given.get(x, x) + " (ours)" * (x in ours) for x in shown}
    frame = frame[frame.model.isin(shown)]
    spelled = _SPELLED | layout.names
    renamed = frame.assign(
        column=frame.model.map(shown.index),
        model=frame.model.map(names),
        dataset=[_spell(x, spelled) for x in frame.dataset],
        attack=[_spell(x, spelled) for x in frame.attack],
        amount=list(map(_amount, frame.run)),
        is_swept=frame.condition != frame.attack,
    )
    for key in ("model", "dataset", "attack"):
        if renamed[key].nunique() < frame[key].nunique() or not renamed[key].str.strip().all():
            raise SettingError(f"--rename must give each {key} a name, and no two the same one.")
    return renamed, names[baseline[0]] if baseline else None


def _find(wanted: str, frame: pd.DataFrame, option: str) -> str:
    """The heading of the one model that is `wanted`. Case, spaces, _ and - need not agree."""

    def plain(text: str) -> str:
        return re.sub(r"[\s_-]", "", text).casefold()

    def names(run: Run) -> set[str]:
        configured = f"{run.settings['model.name']}+{run.settings['defense.name']}"
        return {plain(run.defender), plain(configured.removesuffix("+none"))}

    models = frame.sort_values("column").drop_duplicates("model").set_index("model").run
    found = (
        [x for x in models.index if x == wanted]
        or [x for x in models.index if plain(x) == plain(wanted)]
        or [x for x, run in models.items() if plain(wanted) in names(run)]
    )
    if len(found) != 1:
        cause = "fits several models" if found else "is none of these runs' models"
        choices = ", ".join(map(repr, found or models.index))
        raise SettingError(f"{option}: {wanted!r} {cause}. Choose from: {choices}.")
    return str(found[0])


def _spell(label: str, names: dict[str, str]) -> str:
    """A dataset's or an attack's label under its new name, which may cover its brackets too."""
    name, bracket, details = label.partition(" (")
    details = details.replace("white_box=True", "white-box").replace("white_box=False", "black-box")
    return names.get(label, names.get(name, name) + bracket + details)


def _amount(run: Run) -> str:
    if run.budget is None:
        return ""
    if run.is_targeted:
        return f"{short(run.budget_key)}={run.budget:g}"
    return budget_text(run.threat["unit"], run.budget)


def _gap_cells(cells: pd.DataFrame, gaps: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """A cell to go under each of `cells`, with its difference from the baseline."""
    texts = {(x.row, x.model): gap_text(x) for x in gaps.itertuples()}
    others = cells[cells.model != baseline]
    found = [texts.get(key, "no pair") for key in zip(others.row, others.model, strict=True)]
    return others.assign(text=found, rank=float("nan"), is_gap=True)


def _models_across(
    cells: pd.DataFrame, versus: str
) -> tuple[pd.DataFrame, dict[str, str], list[str]]:
    """The cells, labels and columns for `pivot`, with a row for each dataset, attack and budget."""
    labels = {"dataset": "Dataset", "attack": "Attack", "amount": "Budget"}
    if not cells.amount.any():
        del labels["amount"]
    under = dict.fromkeys(labels, "") | {list(labels)[-1]: versus}
    texts = {key: cells[key].mask(cells.is_gap, text) for key, text in under.items()}
    return cells.assign(row=cells.row + cells.is_gap / 2, **texts), labels, headings(cells)


def _models_down(
    cells: pd.DataFrame, versus: str
) -> tuple[pd.DataFrame, dict[str, str], list[str]]:
    """The cells, labels and columns for `pivot`, with a row for each dataset and model."""
    # A budget that only follows the dataset would give each dataset columns of its own.
    column = (cells.attack + " " + cells.amount.where(cells.is_swept, "")).str.strip()
    row = cells.groupby([pd.factorize(cells.dataset)[0], "column", "is_gap"]).ngroup()
    budgets = cells.assign(place=pd.factorize(cells.attack)[0], heading=column)
    columns = list(budgets.sort_values(["place", "budget"]).heading.unique())
    name, dataset = cells.model.mask(cells.is_gap, versus), cells.dataset.mask(cells.is_gap, "")
    cells = cells.assign(row=row, model=column, name=name, dataset=dataset)
    return cells, {"dataset": "Dataset", "name": "Model"}, columns


def _caption(frame: pd.DataFrame, metric: Metric) -> str:
    return f"{metric.label} under the {frame.run.iloc[0].settings['protocol.name']} protocol."


def _remarks(frame: pd.DataFrame, metric: Metric, floors: Floors) -> list[str]:
    """The notes for a paper's reader. Advice to its author goes to standard error."""
    notes = [*floor_notes(frame, floors, metric), *remarks_on(list(frame.run))]
    for advice in (x for x in notes if x.startswith((NO_FLOOR, "!"))):
        say(f"note: {advice}")
    warned = "! A run of this cell raised a warning."
    return [warned if x.startswith("!") else x for x in notes if not x.startswith(NO_FLOOR)]
