"""Which runs an audit has. `fgnn.audit` and `+sweeps=audit` both carry out this plan."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from fgnn.attacks import (
    PRBCD,
    Attack,
    MetaPGD,
    WorstCase,
    WorstInjection,
    WorstShift,
    feature_attack,
)
from fgnn.data.dataset import Dataset
from fgnn.data.holdout import hold_out
from fgnn.errors import NotApplicableError, SettingError, check_choice
from fgnn.graph import Graphs

THREATS = ("edges", "features", "injection", "poisoning")
GRAPH_THREATS = THREATS[:2]  # those of a set of graphs
SEEDS, POISONED_SEEDS = 5, 3  # fewer for poisoning, where each step of the attack is a training
# The largest budget comes first, as its search leaves that of the smaller one in the cache.
EDGE_RATES = 0.1, 0.05  # of the edges at the targets
FEATURE_LEVELS = (3,)  # flipped bits of a target, or tenths of a standard deviation
INJECTED_SHARES = (0.1,)  # new nodes for each target
POISON_RATE, POISON_STEPS = 0.05, 30
GRAPH_RATE = 0.03  # of the median graph's edges or nodes, and at least one


@dataclass(frozen=True)
class Trial:
    """An `attack` that all models meet, at a `stage`. The floor meets it only if it may `harm` it.

    On the command line, the attack is the overrides that choose it.
    """

    attack: Any
    stage: str = "evasion"
    harms_floor: bool = False


@dataclass(frozen=True)
class Step:
    """One run: the model of that `role` meets `attack`, or None, at the targets of that seed."""

    role: str
    stage: str
    attack: Any
    seed: int
    targets: int


def default_attacks(threat: str, dataset: Dataset) -> list[Attack]:
    """Those of one of the `THREATS`, with budgets in the units of `dataset`."""
    graph = dataset.graph
    if isinstance(graph, Graphs):
        return [_on_graphs(threat, graph)]
    if threat == "edges":
        return [WorstCase(rate, relative_to="targets") for rate in EDGE_RATES]
    if threat == "features":
        try:
            return [feature_attack(graph, level) for level in FEATURE_LEVELS]
        except NotApplicableError:  # no feature varies, as its run will record
            return [WorstShift()]
    if threat == "injection":
        targets = len(hold_out(dataset, 0).split.test)
        degree = max(2, round(graph.edge_index.shape[1] / graph.num_nodes))
        return [WorstInjection(nodes=math.ceil(x * targets), edges=degree) for x in INJECTED_SHARES]
    # The poison made for a GCN shows whether those made for the model have failed. PR-BCD needs no
    # gradient through the training, which is a poor guide for models such as RUNG.
    meta = [MetaPGD(POISON_RATE, iterations=POISON_STEPS, white_box=x) for x in (False, True)]
    return [*meta, PRBCD(POISON_RATE)]


def _on_graphs(threat: str, graphs: Graphs) -> Attack:
    """For molecules that is one change, whose worst case is exact, so no model can mislead it."""
    if threat == "features":
        return WorstCase(flips=_share_of(graphs.sizes), changes="kinds")
    return WorstCase(flips=_share_of(graphs.count_links()))


def _share_of(sizes: Tensor) -> int:
    return max(1, int(GRAPH_RATE * sizes.median()))


def default_trials(
    threats: Sequence[str] | None, dataset: Dataset, is_trained: bool
) -> list[Trial]:
    """For the `threats`: by default all that a model can meet if it `is_trained`, or if not."""
    known = GRAPH_THREATS if dataset.has_graphs else THREATS
    if threats is None:
        threats = [x for x in known if x != "poisoning" or not is_trained]
    for threat in threats:
        check_choice("threats", threat, known)
    if is_trained and "poisoning" in threats:
        raise SettingError(
            "threats has poisoning, which trains anew, and the model comes trained. Leave that "
            "out, or let fgnn build and train the model."
        )
    return [
        Trial(attack, "poisoning" if threat == "poisoning" else "evasion", threat == "features")
        for threat in dict.fromkeys(threats)
        for attack in default_attacks(threat, dataset)
    ]


def default_seeds(is_trained: bool) -> list[int]:
    return [0] if is_trained else list(range(SEEDS))


def steps(trials: list[Trial], seeds: list[int]) -> Iterator[Step]:
    """The runs of the audited model, the GCN and the floor. A further control has the GCN's.

    Each seed draws its own targets. Beside a model with one seed, the controls have several on its
    targets, which tell how much a training matters.
    """
    for stage, count in (("evasion", SEEDS), ("poisoning", POISONED_SEEDS)):
        own = [x for x in trials if x.stage == stage]
        if stage == "poisoning" and not own:
            continue
        draws = [(x, x) for x in (seeds if stage == "evasion" else seeds[:count])]
        of_controls = draws if len(seeds) > 1 else [(x, seeds[0]) for x in range(count)]
        attacks = {
            "audited": [None] * (stage == "evasion") + [x.attack for x in own],
            "gcn": [x.attack for x in own],
            "floor": [None] + [x.attack for x in own if x.harms_floor],
        }
        for role, met in attacks.items():
            for seed, targets in draws if role == "audited" else of_controls:
                yield from (Step(role, stage, attack, seed, targets) for attack in met)
