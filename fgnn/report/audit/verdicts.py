"""An audit's outcome for one model, in plain sentences."""

from fgnn.analysis.audit import Audit, is_measurable
from fgnn.report.audit.checks import no_adaptive_attack


def verdict_on(model: str, audit: Audit) -> str:
    """A line for each threat, which compares the model of that label with plain GCN and the MLP."""
    gcn, lines = audit.control("gcn", model), []
    for threat in (x for x in audit.threats if (model, x) in audit.budgets):
        finding = _against_gcn(model, gcn, threat, audit) or _accuracies(model, threat, audit)
        words = [f"{threat.capitalize()}:", finding, _flaw(model, threat, audit)]
        for x in audit.below_mlp(model, threat)[:1].itertuples():
            both = f"{x.own:.1f}% against {x.mlp:.1f}%"
            words.append(f"At budget {x.Index:g} its worst case falls below the MLP: {both}.")
        lines.append(" ".join(filter(None, words)))
    poisoned = audit.poisoning.dropna(subset="value").groupby(["attack", "budget"])
    for (attack, budget), runs in poisoned:
        means = runs.groupby("model").value.mean()
        if model in means:
            both = " and ".join(f"{x} keeps {means[x]:.1f}%" for x in (model, gcn) if x in means)
            attacked = f"under {attack} at {budget:g}"
            lines.append(f"Poisoning: {both} {attacked}. One attack is no worst case.")
    return "\n".join(lines) or f"{model} has no result under an attack."


def _against_gcn(model: str, gcn: str | None, threat: str, audit: Audit) -> str | None:
    if not gcn or not (gap := audit.area_gap(model, gcn, threat)):
        return None
    interval = f"95% interval {gap.mean - gap.margin:+z.1f} to {gap.mean + gap.margin:+z.1f}"
    spread = f"{interval}, {gap.n} seeds" if gap.n > 1 else "one seed, so no interval"
    amount = f"{gap.mean:+z.1f} points of worst-case area ({spread})."
    if not is_measurable(gap):
        return f"{model} is not measurably different from {gcn}: {amount}"
    if not _flaw(model if gap.mean > 0 else gcn, threat, audit):
        return f"{model} is {'more' if gap.mean > 0 else 'less'} robust than {gcn}: {amount}"
    reason = f" For {gcn}: {_flaw(gcn, threat, audit)}" if gap.mean < 0 else ""
    return f"{model} cannot be ranked against {gcn}: {amount}{reason}"


def _accuracies(model: str, threat: str, audit: Audit) -> str:
    means = audit.worst_by_budget(model, threat)
    if not any(means.index):
        return f"{model} has no complete result."
    parts = (f"{x:.1f}% " + (f"at budget {at:g}" if at else "clean") for at, x in means.items())
    return f"{model} has a worst-case accuracy of {', '.join(parts)}."


def _flaw(model: str, threat: str, audit: Audit) -> str | None:
    """Why the model's worst case cannot be called a lead, if so."""
    if (model, threat) in audit.without_adaptive:
        return no_adaptive_attack(threat)
    for failed in (audit.weak_attacks, audit.rises):
        if any((failed.model == model) & (failed.threat == threat)):
            return "A sanity check failed, so this accuracy is probably too high."
    return None
