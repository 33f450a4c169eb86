"""The audit's page: the verdicts, then the tables and plots behind them."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from fgnn.analysis.audit import TOLERANCE, Audit, audits
from fgnn.analysis.frontier import gains_over_twin
from fgnn.analysis.robustness import CELL, TRANSFERRED, adaptive_gaps
from fgnn.analysis.summary import intervals, summarise
from fgnn.report.audit import figures
from fgnn.report.audit.checks import sanity_checks
from fgnn.report.audit.verdicts import verdict_on
from fgnn.report.document import Block, Figure, Note, Section, Table
from fgnn.report.tables import interval_text, mean_text, origin, pivot, pool, remarks_on
from fgnn.results.runs import Run

_SPREAD = "Test accuracy in %: mean ± sample standard deviation over the seeds."
_INTERVAL = "In points, with the 95% interval of Student's t over the seeds."


def pages(runs: list[Run], commands: list[str]) -> Iterator[Section]:
    """A section for each dataset in `runs`, which ends with the `commands` that started them."""
    for audit in audits(runs):
        name = re.sub(r"\W+", "-", f"audit {audit.dataset}").strip("-")
        title, notes = f"Audit on {audit.dataset}", origin(list(audit.runs.run), commands)
        yield Section(name, title, [*_blocks(title, audit), *map(Note, notes)])


def _blocks(title: str, audit: Audit) -> Iterator[Block]:
    yield from (Note(verdict_on(x, audit)) for x in audit.models if x not in audit.controls)
    yield _summary(f"{title}: worst cases", audit)
    notes = [note for model in audit.models for note in sanity_checks(model, audit)]
    yield from notes
    if not any(note.warning for note in notes):
        yield Note(f"No check failed by more than {TOLERANCE:g} point. That proves no robustness.")
    if audit.threats:
        yield _attacks(f"{title}: each attack", audit)
        yield _gaps(f"{title}: transferred minus adaptive", audit)
    yield from figures.against_budgets(audit)
    if len(audit.grids):
        yield from _gains(f"{title}: gain over the twin at equal clean accuracy", audit)


def _summary(title: str, audit: Audit) -> Table:
    columns = [("clean", _means(audit.clean, ["model"]))]
    columns += [(f"area: {threat}", _areas(audit, threat)) for threat in audit.threats]
    for (attack, budget), runs in audit.poisoning.groupby(["attack", "budget"]):
        columns.append((f"poisoned: {attack.split(' ')[0]} {budget:g}", _means(runs, ["model"])))
    rows = [[model, *(texts.get(model, "–") for _, texts in columns)] for model in audit.models]
    area = "An area is the mean of the worst case over the budgets, from 0 to the largest."
    shown = audit.runs[audit.runs.model.isin(audit.models)].query("status != 'not applicable'")
    notes = [_SPREAD, area, *remarks_on(list(shown.run))]
    return Table(title, ["model", *(heading for heading, _ in columns)], 1, rows, notes)


def _areas(audit: Audit, threat: str) -> pd.Series:
    """Each model's area, with whatever keeps it from being compared with the others."""
    texts = _means(audit.areas[audit.areas.threat == threat], ["model"])
    budgets = {x: " ".join(f"{at:g}" for at in audit.budgets[x, threat]) for x in texts.index}
    for model in texts.index:
        texts[model] += f", at {budgets[model]}" * (len(set(budgets.values())) > 1)
        texts[model] += ", not adaptive" * ((model, threat) in audit.without_adaptive)
    return texts


def _attacks(title: str, audit: Audit) -> Table:
    worst = _all_cells(audit, _means(audit.worst, CELL)).assign(attack="worst case", last=True)
    cells = pd.concat([pool(audit.evasion, [*CELL, "attack"]).assign(last=False), worst])
    cells["row"] = cells.groupby(["threat", "budget", "last", "attack"]).ngroup()
    cells["budget"] = cells.budget.map("{:g}".format)
    labels = {key: key for key in ("threat", "budget", "attack")}
    notes = [_SPREAD, "The worst case is taken for each seed."]
    return pivot(title, cells, labels, list(audit.models), notes)


def _gaps(title: str, audit: Audit) -> Table:
    gaps = intervals(adaptive_gaps(audit.curves, TRANSFERRED), CELL).set_index(CELL)
    cells = _all_cells(audit, pd.Series(map(_interval, gaps.itertuples()), gaps.index, object))
    cells["row"] = cells.groupby(["threat", "budget"]).ngroup()
    cells["budget"] = cells.budget.map("{:g}".format)
    notes = ["How much a transferred attack flatters the model.", _INTERVAL]
    return pivot(title, cells, {"threat": "threat", "budget": "budget"}, list(audit.models), notes)


def _all_cells(audit: Audit, texts: pd.Series) -> pd.DataFrame:
    """A cell for each model at each budget of each threat, with its text or else a dash."""
    budgets = audit.evasion[["threat", "budget"]].drop_duplicates()
    cells = budgets.merge(pd.DataFrame({"model": list(audit.models)}), how="cross")
    return cells.assign(text=[texts.get(tuple(key), "–") for key in cells[CELL].to_numpy()])


def _gains(title: str, audit: Audit) -> Iterator[Block]:
    keys, seeds = ["model", "attack"], gains_over_twin(audit.grids)
    seeds["unmatched"] = seeds.groupby(keys).unmatched.transform("sum")
    gains = pd.DataFrame({"model": list(audit.models)}).merge(intervals(seeds, keys))
    clean = _means(audit.grids.assign(value=audit.grids.clean), keys)
    attacked = _means(audit.grids, keys)
    rows = []
    for x in gains.itertuples():
        gain = _interval(x) + (f" * {x.unmatched} of {x.n}" if x.unmatched else "")
        means = clean[x.model, x.attack], attacked[x.model, x.attack]
        rows.append([f"{x.model} (β={x.beta:g}, T={x.T:g})", x.attack, *means, gain])
    notes = [
        "For each seed, the twin (β = 1) is stopped at the T where it first reaches the model's "
        "clean validation accuracy, interpolating linearly.",
        _INTERVAL,
    ]
    if gains.unmatched.any():
        notes.append("* Seeds for which no T of the twin matches. Its nearest point stands in.")
    if rows:
        header = ["model", "attack", "clean validation", "attacked", "gain"]
        yield Table(title, header, 2, rows, notes)
        draw = partial(figures.draw_grids, gains=gains, grids=audit.grids)
        caption = "Means over the (β, T) grid. Each point is labelled with its T."
        yield Figure("frontier", caption, draw)


def _means(scores: pd.DataFrame, by: list[str]) -> pd.Series:
    """The text of each group's mean over the seeds, indexed `by` those columns."""
    cells = summarise(scores, by).set_index(by)
    return pd.Series([mean_text(x) or "–" for x in cells.itertuples()], cells.index, object)


def _interval(cell: Any) -> str:
    return interval_text(cell) + " (n=1)" * (cell.n == 1) if cell.n else "–"
