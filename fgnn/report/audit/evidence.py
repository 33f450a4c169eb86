"""Sort an audit's runs by what they say about whom."""

import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

from fgnn.report.runs import MODELS, Run, short, varying
from fgnn.results.settings import SEEDS
from fgnn.results.write_csv import natural

THREATS = {"attack.rate": "edges", "attack.epsilon": "features", "attack.nodes": "injection"}
BUDGETS = {"edges": "Share of edges flipped", "features": "Radius ε", "injection": "Injected nodes"}
RANDOM, TRANSFERRED, ADAPTIVE = "random", "transferred", "adaptive"

Scores = dict[tuple[object, ...], float]  # in %, for each choice of the three seeds
Cell = list[Run]

_VICTIM = ("model", "solver", "train", "defense")
_ORDER_AND_TIME = ("solver.beta", "solver.T")


@dataclass(frozen=True, order=True)
class Probe:
    """One attack at one budget."""

    threat: str
    label: str
    budget: float
    kind: str


@dataclass
class Subject:
    """The runs of one model, with one defence and one choice of settings, on one dataset.

    Attributes:
        family: All its settings but β and T.
        evasion: The attacks on the trained model.
        poisoning: The attacks before training.
    """

    label: str
    family: str
    clean: Cell = field(default_factory=list)
    evasion: dict[Probe, Cell] = field(default_factory=lambda: defaultdict(list))
    poisoning: dict[Probe, Cell] = field(default_factory=lambda: defaultdict(list))

    @property
    def runs(self) -> list[Run]:
        return self.clean + [
            x for cell in (*self.evasion.values(), *self.poisoning.values()) for x in cell
        ]

    @property
    def is_audited(self) -> bool:
        """The other subjects are mere points of a (β, T) grid, and meet only adaptive attacks."""
        return any(probe.kind != ADAPTIVE for probe in self.evasion)

    def setting(self, key: str) -> float:
        return float(self.runs[0].settings.get(key, "nan"))

    def budgets(self, threat: str) -> list[float]:
        return sorted({probe.budget for probe in self.evasion if probe.threat == threat})

    def worst(self, threat: str, budget: float, kind: str | None = None) -> Scores:
        """For each seed, the lowest accuracy under the attacks of that kind, or under any.

        A seed counts only if each attack that applies has its result.
        """
        cells = [
            scores(cell)
            for probe, cell in self.evasion.items()
            if (probe.threat, probe.budget) == (threat, budget)
            and kind in (None, probe.kind)
            and cell[0].status != "not applicable"
        ]
        return {seeds: min(x[seeds] for x in cells) for seeds in _common(cells)}

    def lacks_adaptive(self, threat: str) -> bool:
        """Whether the worst case at some budget is over weaker attacks alone."""
        return not all(self.worst(threat, x, ADAPTIVE) for x in self.budgets(threat))

    def area(self, threat: str) -> Scores:
        """The worst case's mean over the budgets from 0 to the largest, by the trapezoid rule."""
        budgets = [0, *self.budgets(threat)]
        curve = [scores(self.clean), *(self.worst(threat, x) for x in budgets[1:])]
        steps = list(zip(pairwise(budgets), pairwise(curve), strict=True))
        return {
            seeds: sum((b - a) * (y[seeds] + z[seeds]) / 2 for (a, b), (y, z) in steps)
            / budgets[-1]
            for seeds in (_common(curve) if steps else [])
        }


def scores(cell: Cell, metric: str = "test_acc") -> Scores:
    """By the model's seed and the split's. Several attacked graphs give their mean."""
    pooled = defaultdict(list)
    for run in cell:
        if (value := run.value(metric)) is not None:
            seeds = tuple(run.settings.get(key) for key in SEEDS if key != "attack.seed")
            pooled[seeds].append(100 * value)
    return {seeds: statistics.fmean(values) for seeds, values in pooled.items()}


def minus(first: Scores, second: Scores) -> list[float]:
    return [first[seeds] - second[seeds] for seeds in _common([first, second])]


def _common(cells: list[Scores]) -> list[tuple[object, ...]]:
    return [seeds for seeds in cells[0] if all(seeds in x for x in cells)] if cells else []


def subjects_of(runs: list[Run]) -> list[Subject]:
    """For the runs of one dataset."""
    groups: dict[str, Cell] = defaultdict(list)
    for run in runs:
        groups[_victim(run)].append(run)
    probes, found = _probes(runs), []
    for group in groups.values():
        subject = Subject(group[0].defender, _victim(group[0], _ORDER_AND_TIME))
        for run in group:
            poisons = run.settings["protocol.name"] == "poisoning"
            if run.is_clean and not poisons:
                subject.clean.append(run)
            elif run.strength_key and not run.is_clean:
                attacks = subject.poisoning if poisons else subject.evasion
                attacks[probes[run.record["id"]]].append(run)
        if subject.runs:
            found.append(subject)
    _tell_namesakes_apart([x for x in found if x.is_audited])
    return sorted(found, key=_place)


def _victim(run: Run, without: tuple[str, ...] = ()) -> str:
    own = (x for x in run.settings.items() if x[0].partition(".")[0] in _VICTIM)
    return repr(sorted(x for x in own if x[0] not in without))


def _probes(runs: list[Run]) -> dict[str, Probe]:
    """A label names each setting in which attacks of one name and kind differ."""
    alike: dict[tuple[str, str, str], Cell] = defaultdict(list)
    for run in runs:
        if not run.is_clean and run.strength_key:
            key = run.settings["protocol.name"], run.settings["attack.name"], _kind(run)
            alike[key].append(run)
    probes = {}
    for (_, name, kind), group in alike.items():
        keys = [
            x for x in varying([x.cell_settings for x in group], ("attack",)) if x not in THREATS
        ]
        for run in group:
            details = [kind] * (kind != RANDOM) + [
                f"{short(x)}={run.settings.get(x)}" for x in keys
            ]
            label = f"{name} ({', '.join(details)})" if details else name
            probe = Probe(THREATS[str(run.strength_key)], label, run.strength or 0, kind)
            probes[run.record["id"]] = probe
    return probes


def _kind(run: Run) -> str:
    if run.settings.get("attack.white_box"):
        return ADAPTIVE
    return RANDOM if run.settings["attack.name"] == "random" else TRANSFERRED


def _tell_namesakes_apart(subjects: list[Subject]) -> None:
    for label in {x.label for x in subjects}:
        namesakes = [x for x in subjects if x.label == label]
        keys = varying([x.runs[0].settings for x in namesakes], _VICTIM)
        for subject in namesakes if keys else []:
            details = (f"{short(key)}={subject.runs[0].settings.get(key)}" for key in keys)
            subject.label += f" ({', '.join(details)})"


def _place(subject: Subject) -> tuple[object, ...]:
    """A user's model first, then the papers' order, which ends with the controls."""
    name = subject.runs[0].settings["model.name"]
    place = list(MODELS).index(name) if name in MODELS else -1
    return name in ("gcn", "mlp"), place, natural(subject.label)
