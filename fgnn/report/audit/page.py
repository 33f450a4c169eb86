"""The audit's page: the verdicts, then the tables and plots behind them."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from fgnn.analysis.audit import Audit
from fgnn.analysis.floor import Floors
from fgnn.analysis.reasons import EXPOSURES, TOLERANCE
from fgnn.analysis.robustness import CELL, TRANSFERRED, adaptive_gaps
from fgnn.analysis.summary import intervals, summarise
from fgnn.papers.twins import gains_over_twin, grids_of
from fgnn.report.audit import figures
from fgnn.report.audit.attack import what_the_attacks_did
from fgnn.report.audit.checks import sanity_checks
from fgnn.report.audit.setup import setup
from fgnn.report.audit.terms import MEMBERS, glossary, score_name
from fgnn.report.audit.verdicts import outcome_table, verdict_on, who_knew_labels
from fgnn.report.document import Block, Figure, Note, Section, Table
from fgnn.report.floor import floor_notes
from fgnn.report.metrics import Metric
from fgnn.report.tables import (
    commands_for,
    interval_text,
    mean_text,
    origin,
    pivot,
    pool,
    remarks_on,
)

_SPREAD = "Test {} in %: mean ± sample standard deviation over the seeds."
_INTERVAL = "In points, with the 95% interval of Student's t over the seeds."


def pages(audits: list[Audit], commands: list[str], floors: Floors) -> Iterator[Section]:
    """A section for each audit.

    Args:
        audits: One for each dataset.
        commands: Those that started them. A page ends with the ones that concern its dataset.
        floors: The floor's scores, for an audit of the older protocol.
    """
    colours = figures.colours(audits)
    for audit in audits:
        name = re.sub(r"\W+", "-", f"audit {audit.dataset}").strip("-")
        title, runs = f"Audit on {audit.dataset}", list(audit.runs.run)
        notes = origin(runs, commands_for(runs, commands))
        terms = [glossary(audits)] * (audit is audits[0])
        findings = _findings(title, audit, colours, floors)
        blocks = [*findings, *terms, *_evidence(title, audit, colours)]
        yield Section(name, title, [*blocks, *map(Note, notes)])


def _findings(title: str, audit: Audit, colours: dict[str, int], floors: Floors) -> Iterator[Block]:
    if audit.is_transductive:
        yield Note(EXPOSURES["protocol"], warning=True)
    yield from (verdict_on(x, audit) for x in audit.outcomes)
    yield Note(who_knew_labels(audit))
    yield from outcome_table(f"{title}: outcomes", audit)
    if audit.is_transductive:
        yield _summary(f"{title}: worst cases", audit, floors)
    yield from (notes := sanity_checks(audit))
    if not any(note.warning for note in notes):
        yield Note(f"No check failed by more than {TOLERANCE:g} point. That proves no robustness.")
    floor = audit.clean.value[audit.clean.role == "floor"].mean()
    if audit.is_transductive:
        floor = 100 * (floors.mean(audit.runs.run, "test") or float("nan"))
    yield from figures.worst_cases(audit, colours, floor)
    for model in audit.outcomes:
        yield from what_the_attacks_did(title, model, audit)
    yield from setup(title, audit)


def _evidence(title: str, audit: Audit, colours: dict[str, int]) -> Iterator[Block]:
    if audit.threats:
        yield _attacks(f"{title}: each attack", audit)
    if len(audit.poisoning) and not audit.is_transductive:
        yield _poisons(f"{title}: each poison", audit)
    if TRANSFERRED in set(audit.evasion.kind):
        yield _gaps(f"{title}: transferred minus adaptive", audit)
    yield from _winners(f"{title}: the ensemble's winning members", audit)
    yield from figures.each_attack(audit, colours)
    if len(grids := grids_of(audit)):
        yield from _twins(
            f"{title}: model minus twin at equal clean accuracy", audit, grids, colours
        )


def _summary(title: str, audit: Audit, floors: Floors) -> Table:
    columns = [("clean", _means(audit.clean, ["model"]))]
    columns += [(f"area: {threat}", _areas(audit, threat)) for threat in audit.threats]
    for (attack, budget), runs in audit.poisoning.groupby(["attack", "budget"]):
        heading = f"poisoned: {attack.split(' ')[0]} {audit.budget_text('poisoning', budget)}"
        caveat = ", not adaptive" * (not runs.is_adaptive.any())
        columns.append((heading + caveat, _means(runs, ["model"])))
    rows = [[model, *(texts.get(model, "–") for _, texts in columns)] for model in audit.models]
    area = "An area is the mean of the worst case over the budgets, from 0 to the largest."
    shown = audit.runs[audit.runs.model.isin(audit.models)].query("status != 'not applicable'")
    notes = [_SPREAD.format(score_name(audit.metric)), area]
    score = audit.runs.run.iloc[0].metric_name("test")
    notes += floor_notes(shown.assign(dataset=audit.dataset), floors, Metric(score))
    # No cell of this table is marked.
    notes += [x for x in remarks_on(list(shown.run)) if not x.startswith("!")]
    return Table(title, ["model", *(heading for heading, _ in columns)], 1, rows, notes)


def _areas(audit: Audit, threat: str) -> pd.Series:
    """Each model's area, with whatever keeps it from being compared with the others."""
    texts = _means(audit.areas[audit.areas.threat == threat], ["model"])
    met = audit.worst[(audit.worst.threat == threat) & (audit.worst.budget > 0)].groupby("model")
    budgets = {x: " ".join(f"{at:g}" for at in sorted(set(own))) for x, own in met.budget}
    for model in texts.index[texts != "–"]:
        texts[model] += f", at {budgets[model]}" * (len(set(budgets.values())) > 1)
        texts[model] += ", not adaptive" * ((model, threat) in audit.without_adaptive)
    return texts


def _attacks(title: str, audit: Audit) -> Table:
    worst = _all_cells(audit, _means(audit.worst, CELL)).assign(attack="lowest of these", last=True)
    several = audit.evasion.groupby("threat").attack.nunique().loc[lambda count: count > 1].index
    worst = worst[worst.threat.isin(several)]
    cells = pd.concat([pool(audit.evasion, [*CELL, "attack"]).assign(last=False), worst])
    cells["row"] = cells.groupby(["threat", "budget", "last", "attack"]).ngroup()
    cells["budget"] = list(map(audit.budget_text, cells.threat, cells.budget))
    labels = {key: key for key in ("threat", "budget", "attack")}
    notes = [
        _SPREAD.format(score_name(audit.metric)),
        "The lowest is taken for each seed, and is the worst case.",
    ]
    if unshared := ", ".join(sorted(set(audit.unshared.attack))):
        notes.append(f"The worst case leaves out what GCN did not meet as well: {unshared}.")
    notes += ["! A run of this cell has a warning above."] * any(cells.text.str.endswith("!"))
    return pivot(title, cells, labels, list(audit.models), notes)


def _poisons(title: str, audit: Audit) -> Table:
    cells = pool(audit.attacked[audit.attacked.threat == "poisoning"], [*CELL, "attack"])
    cells["row"] = cells.groupby(["budget", "attack"]).ngroup()
    cells["budget"] = list(map(audit.budget_text, cells.threat, cells.budget))
    notes, labels = [_SPREAD.format(score_name(audit.metric))], {x: x for x in ("budget", "attack")}
    return pivot(title, cells, labels, [x for x in audit.models if x in set(cells.model)], notes)


def _gaps(title: str, audit: Audit) -> Table:
    gaps = intervals(adaptive_gaps(audit.curves, TRANSFERRED), CELL).set_index(CELL)
    cells = _all_cells(audit, pd.Series(map(_interval, gaps.itertuples()), gaps.index, object))
    cells["row"] = cells.groupby(["threat", "budget"]).ngroup()
    cells["budget"] = list(map(audit.budget_text, cells.threat, cells.budget))
    notes = ["How much a transferred attack flatters the model.", _INTERVAL]
    return pivot(title, cells, {"threat": "threat", "budget": "budget"}, list(audit.models), notes)


def _winners(title: str, audit: Audit) -> Iterator[Table]:
    runs = audit.runs[audit.runs.model.isin(audit.models)]
    runs = runs.assign(member=[x.record.get("perturbation", {}).get("member") for x in runs.run])
    if (runs := runs.dropna(subset="member")).empty:
        return
    keys = ["threat", "attack", "budget"]
    cells = runs.groupby([*keys, "model"]).member.agg(_tally).rename("text").reset_index()
    cells["row"] = cells.groupby(keys).ngroup()
    cells["budget"] = list(map(audit.budget_text, cells.threat, cells.budget))
    notes = ["The member that left the lowest accuracy, and in how many runs."]
    notes += [f"{name}: {text}" for name, text in MEMBERS.items() if name in set(runs.member)]
    yield pivot(title, cells, {key: key for key in keys}, list(audit.models), notes, "–")


def _tally(members: pd.Series) -> str:
    return ", ".join(f"{name} ×{n}" for name, n in Counter(sorted(members)).most_common())


def _all_cells(audit: Audit, texts: pd.Series) -> pd.DataFrame:
    """A cell for each model at each budget of each threat, with its text or else a dash."""
    budgets = audit.evasion[["threat", "budget"]].drop_duplicates()
    cells = budgets.merge(pd.DataFrame({"model": list(audit.models)}), how="cross")
    return cells.assign(text=[texts.get(tuple(key), "–") for key in cells[CELL].to_numpy()])


def _twins(
    title: str, audit: Audit, grids: pd.DataFrame, colours: dict[str, int]
) -> Iterator[Block]:
    keys, seeds = ["model", "attack"], gains_over_twin(grids)
    seeds["unmatched"] = seeds.groupby(keys).unmatched.transform("sum")
    gains = pd.DataFrame({"model": list(audit.models)}).merge(intervals(seeds, keys))
    clean = _means(grids.assign(value=grids.clean), keys)
    attacked = _means(grids, keys)
    rows = []
    for x in gains.itertuples():
        gain = _interval(x) + (f" * {x.unmatched} of {x.n}" if x.unmatched else "")
        gain += ", not adaptive" * (not x.is_adaptive)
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
        header = ["model", "attack", "clean validation", "attacked", "difference"]
        yield Table(title, header, 2, rows, notes)
        draw = partial(figures.draw_grids, gains=gains, grids=grids, colours=colours)
        caption = "Means over the (β, T) grid. Each point is labelled with its T."
        yield Figure("frontier", caption, draw)


def _means(scores: pd.DataFrame, by: list[str]) -> pd.Series:
    """The text of each group's mean over the seeds, indexed `by` those columns."""
    cells = summarise(scores, by).set_index(by)
    return pd.Series([mean_text(x) or "–" for x in cells.itertuples()], cells.index, object)


def _interval(cell: Any) -> str:
    return interval_text(cell) + " (n=1)" * (cell.n == 1) if cell.n else "–"
