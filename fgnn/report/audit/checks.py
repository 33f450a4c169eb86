"""Signs that an audit's evidence is suspect (Carlini et al., 2019), and what it left out."""

from collections.abc import Iterator

from fgnn.analysis.audit import Audit
from fgnn.analysis.robustness import RANDOM, TRANSFERRED
from fgnn.report.document import Note

_AIMS = {"edges": "on the edges", "features": "on the features", "injection": "by injection"}
_OTHERS = {RANDOM: "random flips", TRANSFERRED: "the transferred one"}


def sanity_checks(model: str, audit: Audit) -> Iterator[Note]:
    """A warning for each check that `model` fails, then a note on attacks that do not apply."""
    runs = audit.runs[audit.runs.model == model].sort_values(["threat", "attack"])
    stored = sorted({x for run in runs.run for x in run.record.get("warnings") or []})
    for text in (*_failed_attacks(model, audit), *_missing_evidence(model, audit), *stored):
        yield Note(f"{model}: {text}", warning=True)
    left_out = runs[runs.status == "not applicable"]
    reasons = left_out.run.map(lambda run: run.record["error"])
    for reason, attacks in left_out.attack.groupby(reasons, sort=False):
        yield Note(f"{model}: left out {', '.join(attacks.unique())}. {reason}")


def no_adaptive_attack(threat: str) -> str:
    """The warning for a worst case over weaker attacks alone."""
    aim = _AIMS[threat]
    return f"No adaptive attack {aim} could be run, so this accuracy is probably too high."


def _failed_attacks(model: str, audit: Audit) -> Iterator[str]:
    weak = audit.weak_attacks[audit.weak_attacks.model == model]
    for (threat, kind), gaps in weak.groupby(["threat", "kind"]):
        amounts = ", ".join(f"{x.value:.1f} points at {x.budget:g}" for x in gaps.itertuples())
        yield (
            f"the adaptive attack {_AIMS[threat]} is weaker than {_OTHERS[kind]}, by {amounts}. "
            "The gradient may be masked, so this accuracy is probably too high."
        )
    for rise in audit.rises[audit.rises.model == model].itertuples():
        span = f"from budget {rise.budget_low:g} to {rise.budget:g}"
        yield f"under {rise.attack}, accuracy rises by {rise.value:.1f} points {span}."


def _missing_evidence(model: str, audit: Audit) -> Iterator[str]:
    runs = audit.runs
    family = runs.family == runs.family[runs.model == model].iloc[0]
    statuses = runs.status[(runs.model == model) | (family & ~runs.model.isin(audit.models))]
    counts = statuses[~statuses.isin(["ok", "not applicable"])].value_counts().sort_index()
    if tally := ", ".join(f"{count} {status}" for status, count in counts.items()):
        yield f"some runs have no result ({tally}). A worst case or a gain leaves out their seeds."
    yield from (no_adaptive_attack(x) for x in _AIMS if (model, x) in audit.without_adaptive)
    is_fractional = audit.models[model].settings.get("solver.beta", 1) < 1
    if is_fractional and not any(audit.grids.model == model):
        yield (
            "the twin has not run at several T, so nothing tells its lead from stopping early. "
            "Give solver.beta and solver.T in a file, as the command line replaces the grid's."
        )
