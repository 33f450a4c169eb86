"""An audit's outcome for one model, in plain sentences."""

from statistics import fmean

from fgnn.report.audit.doubts import fails_checks
from fgnn.report.audit.evidence import BUDGETS, Subject, minus
from fgnn.report.intervals import margin

ONE_SEED_POINTS = 2


def is_control(subject: Subject, names: tuple[str, ...] = ("gcn", "mlp")) -> bool:
    settings = subject.runs[0].settings
    return settings["model.name"] in names and settings["defense.name"] == "none"


def judge(subject: Subject, subjects: list[Subject]) -> str:
    others = [x for x in subjects if x is not subject]
    gcn, mlp = (next((x for x in others if is_control(x, (y,))), None) for y in ("gcn", "mlp"))
    lines = [_line(subject, x, gcn, mlp) for x in BUDGETS if subject.budgets(x)]
    return "\n".join(lines) or f"{subject.label} met no attack after training."


def _line(subject: Subject, threat: str, gcn: Subject | None, mlp: Subject | None) -> str:
    start, area = f"{threat.capitalize()}: {subject.label}", subject.area(threat)
    if not area:
        return f"{start} has no complete result."
    text, flaw = (
        f"{start} has a worst-case area of {fmean(area.values()):.1f}%.",
        _flaw(subject, threat),
    )
    if (
        gcn
        and gcn.budgets(threat) == subject.budgets(threat)
        and (gaps := minus(area, gcn.area(threat)))
    ):
        gap, half = fmean(gaps), margin(gaps) if len(gaps) > 1 else None
        if abs(gap) < ONE_SEED_POINTS if half is None else abs(gap) <= half:
            finding = "is not measurably different from"
        elif flaw if gap > 0 else _flaw(gcn, threat):
            finding = "cannot be ranked against"
        else:
            finding = f"is {'more' if gap > 0 else 'less'} robust than"
        spread = (
            "one seed, so no interval"
            if half is None
            else f"95% interval {gap - half:+z.1f} to {gap + half:+z.1f}"
        )
        text = f"{start} {finding} {gcn.label}: {gap:+z.1f} points of worst-case area ({spread})."
    if flaw:
        text += f" {flaw}, so its accuracy is probably too high."
    for budget in subject.budgets(threat):
        if (
            mlp
            and fmean(minus(subject.worst(threat, budget), mlp.worst(threat, budget)) or [0]) < 0
        ):
            return f"{text} At budget {budget:g} its worst case falls below the MLP."
    return text


def _flaw(subject: Subject, threat: str) -> str:
    if subject.lacks_adaptive(threat):
        return "No adaptive attack could be run"
    return "A sanity check failed" if fails_checks(subject, threat) else ""
