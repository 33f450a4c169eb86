"""Signs that an audit's evidence is suspect (Carlini et al., 2019), and what it left out."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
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
from fgnn.report.document import Note

# A mean difference of fewer points than this is taken for noise.
TOLERANCE = 1.0

_AIMS = {"edges": "on the edges", "features": "on the features", "injection": "by injection"}


def doubts(subject: Subject) -> Iterator[Note]:
    for text in (*_weak_attacks(subject), *_rises(subject), *_gaps(subject)):
        yield Note(f"{subject.label}: {text}", warning=True)
    left_out = defaultdict(list)
    for probe, cell in sorted((*subject.evasion.items(), *subject.poisoning.items())):
        if cell[0].status == "not applicable":
            left_out[cell[0].record["error"]].append(probe.label)
    for reason, labels in left_out.items():
        yield Note(f"{subject.label}: left out {', '.join(dict.fromkeys(labels))}. {reason}")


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


def _gaps(subject: Subject) -> Iterator[str]:
    counts = Counter(x.status for x in subject.runs if x.status not in ("ok", "not applicable"))
    if counts:
        tally = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
        yield f"some runs have no result ({tally}). A worst case leaves out their seeds."


def _excess(first: Scores, second: Scores) -> float:
    return statistics.fmean(minus(first, second) or [0])
