"""Signs that an audit's evidence is suspect (Carlini et al., 2019), and what it left out."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

from fgnn.report.audit.evidence import (
    ADAPTIVE,
    RANDOM,
    THREATS,
    TRANSFERRED,
    Scores,
    Subject,
    minus,
    scores,
)
from fgnn.report.audit.frontier import grids_of
from fgnn.report.document import Note

# A mean difference of fewer points than this is taken for noise.
TOLERANCE = 1.0

_AIMS = {"edges": "on the edges", "features": "on the features", "injection": "by injection"}


def doubts(subject: Subject, everyone: list[Subject]) -> Iterator[Note]:
    for text in (*_weak_attacks(subject), *_rises(subject), *_gaps(subject, everyone)):
        yield Note(f"{subject.label}: {text}", warning=True)
    for text in sorted({x for run in subject.runs for x in run.record.get("warnings") or []}):
        yield Note(f"{subject.label}: {text}", warning=True)
    left_out = defaultdict(list)
    for probe, cell in sorted((*subject.evasion.items(), *subject.poisoning.items())):
        if cell[0].status == "not applicable":
            left_out[cell[0].record["error"]].append(probe.label)
    for reason, labels in left_out.items():
        yield Note(f"{subject.label}: left out {', '.join(dict.fromkeys(labels))}. {reason}")


def fails_checks(subject: Subject, threat: str) -> bool:
    own = replace(subject, evasion={k: x for k, x in subject.evasion.items() if k.threat == threat})
    return any((*_weak_attacks(own), *_rises(own)))


def _weak_attacks(subject: Subject) -> Iterator[str]:
    for threat in THREATS.values():
        for kind, words in ((RANDOM, "random flips"), (TRANSFERRED, "the transferred one")):
            excess = {
                budget: _excess(*(subject.worst(threat, budget, x) for x in (ADAPTIVE, kind)))
                for budget in subject.budgets(threat)
            }
            if weak := [f"{x:.1f} points at {key:g}" for key, x in excess.items() if x > TOLERANCE]:
                yield (
                    f"the adaptive attack {_AIMS[threat]} is weaker than {words}, by "
                    f"{', '.join(weak)}. The gradient may be masked, and the worst case too kind."
                )


def _rises(subject: Subject) -> Iterator[str]:
    curves: dict[str, dict[float, Scores]] = defaultdict(lambda: {0: scores(subject.clean)})
    for probe, cell in sorted(subject.evasion.items()):
        curves[probe.label][probe.budget] = scores(cell)
    for label, curve in curves.items():
        rise, low, high = max(
            (_excess(curve[b], curve[a]), a, b) for a, b in combinations(curve, 2)
        )
        if rise > TOLERANCE:
            span = f"from budget {low:g} to {high:g}"
            yield f"under {label}, accuracy rises by {rise:.1f} points {span}."


def _gaps(subject: Subject, everyone: list[Subject]) -> Iterator[str]:
    grid = [x for x in everyone if x.family == subject.family and not x.is_audited]
    runs = [run for each in (subject, *grid) for run in each.runs]
    if counts := Counter(x.status for x in runs if x.status not in ("ok", "not applicable")):
        tally = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
        yield f"some runs have no result ({tally}). A worst case or a gain leaves out their seeds."
    if threats := [x for x in THREATS.values() if subject.lacks_adaptive(x)]:
        yield f"no adaptive attack stands behind its worst case for: {', '.join(threats)}."
    if subject.setting("solver.beta") < 1 and not grids_of(subject, everyone):
        yield (
            "the twin has not run at several T, so nothing tells its lead from stopping early. "
            "Give solver.beta and solver.T in a file, as the command line replaces the grid's."
        )


def _excess(first: Scores, second: Scores) -> float:
    return statistics.fmean(minus(first, second) or [0])
