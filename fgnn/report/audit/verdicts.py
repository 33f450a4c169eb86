"""An audit's outcome for one model, in plain sentences."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from fgnn.analysis.audit import Audit, is_measurable
from fgnn.report.audit.checks import no_adaptive_attack
from fgnn.report.document import Note

_MORE, _LESS = "is more robust than", "is less robust than"
_SAME, _UNRANKED = "is not measurably different from", "cannot be ranked against"
_THREATS = {"edges": "flipped edges", "features": "shifted features", "injection": "injected nodes"}
_FLAGGED = "This rests on flagged runs of"

Finding = tuple[str, str, str]  # the outcome, under what, and the line that says why


def verdict_on(model: str, audit: Audit) -> Note:
    """The model of that label against plain GCN: a sentence, and then a line for each threat."""
    gcn = audit.control("gcn", model)
    findings = [*_evasion(model, gcn, audit), *_poisoning(model, gcn, audit)]
    if not findings:
        return Note(f"{model} has no result under an attack.")
    heading = _headline(model, gcn or "GCN", findings)
    heading += " This rests in part on flagged runs." * any(_FLAGGED in x for _, _, x in findings)
    return Note("\n".join(line for _, _, line in findings), heading=heading, finding=True)


def who_knew_labels(audit: Audit) -> str:
    """A sentence or two on which attacks knew the test labels."""
    runs = audit.runs[audit.runs.threat != "clean"]
    names = runs.run.map(lambda run: run.settings["attack.name"])
    knew = runs.run.map(lambda run: run.sees_test_labels).astype(bool)
    if not knew.any():
        return "No attack knew the test labels. One that does would probably leave less accuracy."
    # Only where that is needed, a name has its settings.
    names = names.mask(names.isin(set(names[knew]) & set(names[~knew])), runs.attack)
    others = "" if knew.all() else f" These did not: {_listed(sorted(names[~knew]))}."
    return f"These attacks knew the test labels: {_listed(sorted(names[knew]))}.{others}"


def _headline(model: str, gcn: str, findings: list[Finding]) -> str:
    under = defaultdict(list)
    for outcome, threat, _ in findings:
        under[outcome].append(threat)
    if under[_MORE]:
        text = f"{model} is more robust than {gcn} under {_listed(under[_MORE])}."
    elif under[_LESS] or under[_SAME]:
        text = f"{model} is not shown to resist attacks better than {gcn}."
    else:
        text = f"{model} cannot be ranked against {gcn}."
    return text + (f" It is less robust under {_listed(under[_LESS])}." if under[_LESS] else "")


def _evasion(model: str, gcn: str | None, audit: Audit) -> Iterator[Finding]:
    for threat in (x for x in audit.threats if (model, x) in audit.budgets):
        outcome, text = _UNRANKED, _accuracies(model, threat, audit)
        if gcn and (gap := audit.area_gap(model, gcn, threat)):
            largest = audit.budget_text(threat, audit.budgets[model, threat][-1])
            measure = f"worst-case accuracy, averaged over the budgets up to {largest}"
            outcome, text = _ranking(gap, gcn, threat, measure, audit)
        words = [f"{threat.capitalize()}:", text, _flaw(model, threat, audit)]
        runs = audit.evasion[audit.evasion.threat == threat]
        words += [_flagged(x, runs[~runs.attack.isin(audit.unshared.attack)]) for x in (model, gcn)]
        for x in audit.below_mlp(model, threat)[:1].itertuples():
            at, both = audit.budget_text(threat, x.Index), f"{x.own:.1f}% against {x.mlp:.1f}%"
            words.append(f"At {at}, {model} falls below the MLP: {both}.")
        yield outcome, _THREATS.get(threat, threat), " ".join(filter(None, words))


def _poisoning(model: str, gcn: str | None, audit: Audit) -> Iterator[Finding]:
    unranked = []
    for budget, runs in audit.poisoning.dropna(subset="value").groupby("budget"):
        at = audit.budget_text("poisoning", budget)
        if gcn and (gap := audit.poison_gap(model, gcn, budget)):
            outcome, text = _ranking(gap, gcn, "poisoning", f"worst-case accuracy at {at}", audit)
            words = ["Poisoning:", text, _flaw(model, "poisoning", audit)]
            words += [_flagged(x, runs) for x in (model, gcn)]
            yield outcome, f"poisoning at {at}", " ".join(filter(None, words))
            continue
        for attack, means in runs.groupby("attack"):
            if model in (means := means.groupby("model").value.mean()):
                theirs = f" ({gcn} {means[gcn]:.1f}%)" if gcn in means else ""
                unranked.append(f"{means[model]:.1f}%{theirs} under {attack} at {at}")
    if unranked:
        text = (
            f"Poisoning: {model} keeps {_listed(unranked)}. Without an adaptive poison on both it "
            "and GCN, these figures rank nothing."
        )
        yield _UNRANKED, "poisoning", text


def _ranking(gap: Any, gcn: str, threat: str, measure: str, audit: Audit) -> tuple[str, str]:
    """The outcome of a row of `intervals`, and its sentence. A doubtful lead is not ranked."""
    outcome, reason = _SAME, ""
    if is_measurable(gap):
        ahead, behind = (gap.model, gcn) if gap.mean > 0 else (gcn, gap.model)
        flaw, spared = _flaw(ahead, threat, audit), audit.spared(ahead, behind, threat)
        outcome = _UNRANKED if flaw or spared else _MORE if gap.mean > 0 else _LESS
        reason = f" For {gcn}: {flaw}" if flaw and ahead == gcn else ""
        reason += f" Only {behind} met {_listed(spared)}." if spared else ""
    elif any((x, threat) in audit.without_adaptive for x in (gap.model, gcn)):
        outcome = _UNRANKED
        reason = f" For {gcn}: {flaw}" if (flaw := _flaw(gcn, threat, audit)) else ""
    interval = f"95% interval {gap.mean - gap.margin:+z.1f} to {gap.mean + gap.margin:+z.1f}"
    spread = f"{interval}, {gap.n} seeds" if gap.n > 1 else "one seed, so no interval"
    amount = f"{gap.mean:+z.1f} points of {measure} ({spread})."
    return outcome, f"{gap.model} {outcome} {gcn}: {amount}{reason}"


def _accuracies(model: str, threat: str, audit: Audit) -> str:
    means = audit.worst_by_budget(model, threat)
    if not any(means.index):
        return f"{model} has no complete result."
    parts = (
        f"{x:.1f}% " + (f"at {audit.budget_text(threat, at)}" if at else "clean")
        for at, x in means.items()
    )
    return f"{model} has a worst-case accuracy of {', '.join(parts)}."


def _flaw(model: str, threat: str, audit: Audit) -> str | None:
    """Why the model's worst case cannot be called a lead, if so."""
    if (model, threat) in audit.without_adaptive:
        return no_adaptive_attack(threat)
    if audit.has_misled(model, threat):
        return (
            "The adaptive attack found no useful gradient, so this accuracy is probably too high."
        )
    for failed in (audit.weak_attacks, audit.rises, audit.missed(model)):
        if any((failed.model == model) & (failed.threat == threat)):
            return "A sanity check failed, so this accuracy is probably too high."
    return None


def _flagged(model: str | None, runs: pd.DataFrame) -> str | None:
    """A caveat, if the attack of one of the model's `runs` raised a flag."""
    if names := sorted({name for run in runs.run[runs.model == model] for name in run.flags}):
        return f"{_FLAGGED} {model} ({', '.join(names)}), which may flatter it."
    return None


def _listed(words: Iterable[str]) -> str:
    *first, last = dict.fromkeys(words)
    return f"{', '.join(first)} and {last}" if first else last
