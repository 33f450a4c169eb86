"""Signs that an audit's evidence is suspect (Carlini et al., 2019), and what it left out."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pandas as pd

from fgnn.analysis.audit import Audit, other_warnings
from fgnn.analysis.robustness import RANDOM, SEEDS, TRANSFERRED
from fgnn.papers.twins import grids_of
from fgnn.report.document import Note
from fgnn.results.threats import budget_text

_AIMS = {"edges": "on the edges", "features": "on the features", "injection": "by injection"}
_OTHERS = {RANDOM: "random flips", TRANSFERRED: "the transferred one"}


def sanity_checks(audit: Audit) -> list[Note]:
    """The warnings, and then the attacks that do not apply. Models share a note where they can."""
    models = defaultdict(list)
    for model in audit.models:
        runs = audit.runs[audit.runs.model == model].sort_values(
            ["threat", "attack", "budget", *SEEDS]
        )
        stored = sorted({x for run in runs.run for x in other_warnings(run)})
        doubts = [*_failed_attacks(model, audit), *_flags(runs), *_missing_evidence(model, audit)]
        for text in (*doubts, *_holes(runs, "failed", "diverged"), *stored):
            models[text, True].append(model)
        for text in _holes(runs, "not applicable"):
            models[text, False].append(model)
    notes = [Note(f"{', '.join(x)}: {text}", warning) for (text, warning), x in models.items()]
    return sorted(notes, key=lambda note: not note.warning)


def _no_adaptive_attack(threat: str) -> str:
    """The warning for a worst case over weaker attacks alone."""
    return f"No adaptive attack {_aim(threat)} could be run, so this accuracy is probably too high."


def _aim(threat: str) -> str:
    return _AIMS.get(threat, f"by {threat}")


def _failed_attacks(model: str, audit: Audit) -> Iterator[str]:
    weak = audit.weak_attacks[audit.weak_attacks.model == model]
    for (threat, kind), gaps in weak.groupby(["threat", "kind"]):
        amounts = ", ".join(_points_at(x, audit) for x in gaps.itertuples())
        yield (
            f"the adaptive attack {_aim(threat)} is weaker than {_OTHERS[kind]}, by {amounts}. "
            "The gradient may be masked, so this accuracy is probably too high."
        )
    for rise in audit.rises[audit.rises.model == model].itertuples():
        low, high = (audit.budget_text(rise.threat, x) for x in (rise.budget_low, rise.budget))
        span = f"from {low} to {high}"
        yield f"under {rise.attack}, accuracy rises by {rise.value:.1f} points {span}."
    for gap in audit.missed(model).itertuples():
        yield (
            f"{gap.attack}, which GCN did not meet, leaves less than the worst case, by "
            f"{_points_at(gap, audit)}. So that accuracy is too high."
        )


def _points_at(gap: Any, audit: Audit) -> str:
    return f"{gap.value:.1f} points at {audit.budget_text(gap.threat, gap.budget)}"


def _missing_evidence(model: str, audit: Audit) -> Iterator[str]:
    runs = audit.runs
    family = runs.family == runs.family[runs.model == model].iloc[0]
    statuses = runs.status[(runs.model == model) | (family & ~runs.model.isin(audit.models))]
    counts = statuses[~statuses.isin(["ok", "not applicable"])].value_counts().sort_index()
    if tally := ", ".join(f"{count} {status}" for status, count in counts.items()):
        yield f"some runs have no result ({tally}). Comparisons leave out their seeds."
    yield from (_no_adaptive_attack(x) for x in _AIMS if (model, x) in audit.without_adaptive)
    is_fractional = audit.models[model].settings.get("solver.beta", 1) < 1
    if is_fractional and audit.is_transductive and not any(grids_of(audit).model == model):
        yield (
            "the twin has not run at several T, so nothing tells its order from stopping early. "
            "Give solver.beta and solver.T in a file, as the command line replaces the grid's."
        )


def _flags(runs: pd.DataFrame) -> Iterator[str]:
    """One text for each flag, in the words of the last run that raised it."""
    raised = defaultdict(list)
    for x in runs.itertuples():
        for name in x.run.flags:
            raised[name].append(x)
    for name, rows in sorted(raised.items()):
        attacks, last = sorted({x.attack for x in rows}), rows[-1]
        count = f"{len(rows)} of {sum(runs.attack.isin(attacks) & (runs.status == 'ok'))} runs"
        varies = len({x.run.flags[name] for x in rows}) > 1
        example = f"At {budget_text(last.unit, last.budget)}, for example: " * varies
        yield f"flag {name} in {count} of {', '.join(attacks)}. {example}{last.run.flags[name]}"


def _holes(runs: pd.DataFrame, *statuses: str) -> Iterator[str]:
    """One text for each reason why attacks gave no result."""
    holes = runs[runs.status.isin(statuses)]
    reasons = holes.run.map(lambda run: run.record.get("error") or f"It {run.status}.")
    names = holes.attack.mask(holes.threat == "clean", "the clean run")
    for reason, attacks in names.groupby(reasons, sort=False):
        yield f"left out {', '.join(attacks.unique())}. {reason}"
