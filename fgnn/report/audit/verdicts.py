"""An audit's outcomes, in plain sentences and in a table. `fgnn.analysis.outcomes` decides them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from fgnn.analysis.audit import Audit
from fgnn.analysis.outcomes import LESS, MORE, SAME, UNDECIDED, Outcome, confidence
from fgnn.report.audit.terms import score_name
from fgnn.report.document import Note, Table

_PHRASES = {
    MORE: "more robust than",
    LESS: "less robust than",
    SAME: "not shown to be more or less robust than",
    UNDECIDED: "undecided against",
}
_THREATS = {"edges": "flipped edges", "features": "changed features", "injection": "injected nodes"}


def verdict_on(model: str, audit: Audit) -> Note:
    """A sentence on the model of that label, and then a line for each threat."""
    if not (outcomes := audit.outcomes[model]):
        return Note(f"{model} has no result under an attack.")
    lines = (_line(threat, x, score_name(audit.metric)) for threat, x in outcomes.items())
    return Note("\n".join(lines), heading=_headline(model, outcomes), finding=True)


def outcome_table(title: str, audit: Audit) -> Iterator[Table]:
    """The lead on the clean graph, the loss and the lead under attack, each apart."""
    rows = [
        [
            model,
            threat,
            x.control,
            x.outcome,
            *map(str, (x.clean, x.loss, x.attacked)),
            ", ".join(audit.budget_text(threat, at) for at in x.budgets),
            str(x.seeds),
        ]
        for model, outcomes in audit.outcomes.items()
        for threat, deciding in outcomes.items()
        for x in (deciding, *deciding.others)
        if x.attacked
    ]
    header = ["model", "threat", "against", "outcome", "clean lead", "extra loss", "attacked lead"]
    corrected = f", as {len(audit.outcomes)} models are judged" if len(audit.outcomes) > 1 else ""
    notes = [
        f"The model minus the control, in points of {score_name(audit.metric)}, as the mean over "
        f"the budgets. The intervals are at {100 * confidence(audit.frame):.4g}%{corrected}.",
        "More robust needs an attacked lead above 0, and an extra loss below 0.",
    ]
    if rows:
        yield Table(title, [*header, "budgets", "seeds"], 4, rows, notes)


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


def _headline(model: str, outcomes: dict[str, Outcome]) -> str:
    under: dict[str, list[str]] = defaultdict(list)
    controls: dict[str, list[str]] = defaultdict(list)
    for threat, x in outcomes.items():
        under[x.outcome].append(_THREATS.get(threat, threat))
        controls[x.outcome] += [y.control for y in (x, *x.others) if y.outcome == x.outcome]

    def clause(outcome: str) -> str:
        return f"{_PHRASES[outcome]} {_listed(controls[outcome])} under {_listed(under[outcome])}"

    others = _listed(x.control for x in outcomes.values())
    if under[MORE]:
        sentences = [f"{model} is {clause(MORE)}."]
    elif under[LESS] or under[SAME]:
        sentences = [f"{model} is not shown to resist attacks better than {others}."]
    else:
        return f"{model} cannot be ranked against {others}."
    if under[LESS]:
        sentences.append(f"It is {clause(LESS)}.")
    if under[UNDECIDED]:
        sentences.append(f"It cannot be ranked under {_listed(under[UNDECIDED])}.")
    return " ".join(sentences)


def _line(threat: str, found: Outcome, score: str) -> str:
    words = [f"{threat[0].upper()}{threat[1:]}: {_PHRASES[found.outcome]} {found.control}."]
    if found.scores and found.control_scores:
        own, other = (f"{x:.1f} to {y:.1f}" for x, y in (found.scores, found.control_scores))
        words.append(
            f"Its {score} goes from {own}, and that of {found.control} from {other}: "
            f"{found.attacked} points under attack."
        )
    # The page says once what its protocol cannot show.
    is_said = found.outcome != UNDECIDED
    return " ".join([*words, *(x for k, x in found.why.items() if k != "protocol" or not is_said)])


def _listed(words: Iterable[str]) -> str:
    *first, last = dict.fromkeys(words)
    return f"{', '.join(first)} and {last}" if first else last
