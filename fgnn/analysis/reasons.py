"""The reasons that go with an audit's outcome: each one's check, its code and its sentence."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fgnn.analysis.comparison import Comparison
from fgnn.analysis.robustness import ADAPTIVE

# In points: a sanity check forgives the first, and less than the second counts as nothing.
TOLERANCE, NEGLIGIBLE = 1.0, 2.0

EXPOSURES = {
    "trained": "It came trained, and may remember its answers for the targets. Give a function "
    "that builds it. Or train it on the first graph of `training, data = fgnn.holdout(data)`, and "
    "audit it with trained_on=training.",
    "checkpoint": "Its checkpoint may have seen the targets, and so remember its answers for them. "
    "Leave out model.checkpoint, or train that under protocol=holdout.",
    "pretrained": "Its builder gives the same weights for every seed, or a model that answers well "
    "untrained, so it may bring what it has learnt of the targets. Let it draw fresh weights, with "
    "no torch.manual_seed, or train that part on the first graph of fgnn.holdout(data), and give "
    "trained_on.",
    "attribute": "It reads an attribute of the nodes beside x, which no attack changes and no "
    "control gets. Put that into data.x, or derive it from the graph in `transform`.",
    "random": "It answers at random, which undoes a finely aimed attack but stops no attacker who "
    "asks again. Let it answer alike each time, or use the defence smoothing.",
    "new_edges": "`new_edges` limits the attack on it, and not that on the controls. Leave that "
    "out, so that the attacker chooses what an added edge carries.",
    "repeated_edges": "The data repeats many edges, so an added one counts less for it "
    "than for the controls. Give data.coalesce().",
    "per_node": "It has parameters for each node, which keep what the clean graph has taught them "
    "of the targets. Let it compute all from the features and the edges.",
    "copies": "Many test graphs are copies of those for training or validation, so it may remember "
    "its answers for them. Leave the copies out of one part.",
    "own_training": "Its loss, defence or teacher acts in training in ways that the poison may not "
    "follow. Attack it with a poison of your own, by fgnn.attack.",
    "protocol": "This protocol cannot show a lead: the GCN is untuned, and under evasion the model "
    "was trained with the attacked nodes in its graph. Run +sweeps=audit.",
}
OF_ADDED_EDGES = {"new_edges", "repeated_edges"}  # no concern under an attack on the features


def obstacles(gcn: Comparison) -> Iterator[tuple[str, str]]:
    """Why the threat ranks nothing, from the model's comparison with the GCN."""
    (clean, attacked), (gcn_clean, gcn_attacked) = gcn.scores
    if round(clean - 2 * gcn.sampling_error - gcn.constant, 9) <= 0:
        yield (
            "constant",
            f"Its clean score of {clean:.1f} is not measurably better than a constant answer's "
            f"{gcn.constant:.1f}. Train it until it is, and then audit it.",
        )
    if gcn_clean - gcn_attacked < NEGLIGIBLE:
        yield (
            "idle_attack",
            f"The attacks take only {gcn_clean - gcn_attacked:z.1f} points from {gcn.control}, so "
            "they test nothing. Give budgets that change this data, as the default attacks do if "
            "it has edges and features that vary.",
        )
    elif max(attacked, gcn_attacked) < NEGLIGIBLE:
        yield "wiped_out", f"The attacks take it and {gcn.control} to zero. Give smaller budgets."


def failed_attacks(pair: Comparison, side: int) -> Iterator[tuple[str, str]]:
    """Signs that the worst case of one `side`, 0 for the model and 1 for the control, is higher."""
    runs, name = pair.runs[side], (pair.model, pair.control)[side]
    if not (runs.reads_edges.any() or runs.changes_features.any() or is_poisoned(runs)):
        return
    too_high = f"so the score of {name} is probably too high."
    adaptive = runs[(runs.kind == ADAPTIVE) & runs.value.notna()]
    if set(adaptive.budget) != set(pair.budgets):
        remedy = "Use an attack that is made for the model and runs on it"
        yield "not_adaptive", f"No adaptive attack could be run, {too_high} {remedy}."
    lost = runs.attack[runs.value.isna() & (runs.status != "not applicable")]
    decisive = set(pair.worst[1 - side].attack) - {"none"}
    if spared := sorted({*lost, *decisive - set(runs.attack[runs.value.notna()])}):
        remedy = "The runs' errors say why; mend that, and repeat the audit"
        yield "spared", f"Results of {', '.join(spared)} are missing, {too_high} {remedy}."
    if flags := sorted(set(" ".join(runs["flags"]).split())):
        remedy = "Let gradients reach its features and edge_weight, or give it a soften()"
        yield "flagged", f"The attack raised the flag {', '.join(flags)}, {too_high} {remedy}."
    means = runs.groupby(["kind", "attack", "budget"])[["clean", "value"]].mean()
    lowest = means.value.groupby(["kind", "budget"]).min().unstack("kind")
    if ADAPTIVE in lowest and (lowest[ADAPTIVE] - lowest.min(axis=1) > TOLERANCE).any():
        text = f"The adaptive attack is weaker than one that was not made for it, {too_high}"
        yield "weak_attack", f"{text} Look for what hides its gradient."
    earlier = np.fmin(means.value.groupby("attack").cummin(), means.clean)
    if (means.value - earlier > TOLERANCE).any():
        text = f"An attack leaves more than a smaller one or none, {too_high}"
        yield "rises", f"{text} Look for what hides its gradient."


def is_poisoned(runs: pd.DataFrame) -> bool:
    """A model that reads no edge when it is tested may still have read them in training."""
    return bool((runs.threat == "poisoning").any())


def single_attack(pair: Comparison) -> dict[str, str]:
    """A model may mislead any one search. For a threat of the user's, fgnn has no ensemble."""
    runs = pair.runs[0]
    if not runs.threat.iloc[0].startswith(("edges", "features", "injection")):
        return {}
    if set(runs.budget[runs.is_ensemble]) == set(pair.budgets):
        return {}
    text = (
        "It has met only single attacks, or limited ones. Add WorstCase, BitFlips, WorstShift or "
        "WorstInjection at each budget, with the labels and no limits, or leave out `attacks`."
    )
    return {"single_attack": text}


def no_gain_from_edges(floor: Comparison | None, pair: Comparison) -> dict[str, str]:
    """Any model can seem robust by all but ignoring the edges, and paying for it when clean."""
    if pair.runs[0].changes_features.any():
        return {}
    if floor is None:
        return {"no_floor": "The floor has no result on these targets. Repeat the audit."}
    if floor.clean.is_positive:
        return {}
    text = (
        f"Its clean score is not measurably above that of {floor.control}, at {floor.clean} "
        "points, and that model reads no edge. Let it gain from the edges, or give more seeds."
    )
    return {"no_gain": text}


def why_less(pair: Comparison) -> dict[str, str]:
    if pair.loss.is_positive:
        return {"loses_more": "It keeps less under attack, and loses more. Add a defence."}
    return {"keeps_less": "It keeps less under attack. Raise its clean score, or add a defence."}


def why_same(pair: Comparison) -> dict[str, str]:
    if pair.attacked.is_positive:
        text = (
            "It keeps more under attack, but is not shown to lose less: more accurate is not more "
            "robust. Add a defence, or give more seeds."
        )
        return {"only_accurate": text}
    text = "That is within the noise. Add a defence, or let fgnn train it with more seeds."
    return {"noise": text}


def below_floor(floor: Comparison | None) -> dict[str, str]:
    if floor is None:
        return {}
    own, other = (x.drop_duplicates("run").groupby("budget").value.mean() for x in floor.worst)
    if not (below := own.index[own.round(1) < other.round(1)]).size:
        return {}
    it = "It" if len(below) == len(own) else "At the larger budgets it"
    text = (
        f"{it} falls below {floor.control}, which reads no edge: to {own[below[0]]:.1f} "
        f"against {other[below[0]]:.1f}."
    )
    return {"below_floor": text}


def without_edges(floor: str) -> dict[str, str]:
    text = (
        f"It reads no edge, so it is compared with {floor}, the best such model of fgnn's. To be "
        "compared with GCN, let it use the edges that it is given."
    )
    return {"reads_no_edges": text}
