"""The signs that a search over features has failed, so that its score may be too high."""

from math import inf

from fgnn.attacks.realistic.judge import Judge
from fgnn.graph import Graph
from fgnn.models.probes import is_same

# A lead counts as a sign if it is this share of all that the attack has gained, and so many nodes.
LEAD, LEAD_IN_NODES = 0.25, 4
FEW_MARGINS = 0.1  # distinct ones, as a share of the attacked nodes
NO_GRADIENT = (
    "The model's gradient for the features is zero at most of the attacked nodes. The ensemble "
    "relies on its other members."
)


def flags_before(judge: Judge) -> dict[str, str]:
    """A sentence for each sign that the clean outputs show, by its name."""
    margins = judge.task.margins(judge.clean_logits[judge.targets], judge.labels)
    if (count := len(margins.unique())) >= FEW_MARGINS * len(margins):
        return {}
    if count >= FEW_MARGINS * len(judge.clean.dense_x[judge.targets].unique(dim=0)):
        return {}  # so few kinds of node can have no more
    return {
        "coarse_outputs": f"The model gives the attacked nodes only {count} distinct margins, so a "
        "search cannot tell that a node is close to turning. Let it return logits."
    }


def flags_after(judge: Judge, scores: dict[str, float], searched: Graph) -> dict[str, str]:
    """Those that the members' `scores` show, and the graph that the exact search has left."""
    lead = max(LEAD * (scores["none"] - min(scores.values())), LEAD_IN_NODES / len(judge.targets))
    direct = scores.get("gradient", inf)
    others = min(scores.get(name, inf) for name in ("random", "imitation", "transfer"))
    found = {}
    if others < direct - lead < inf:
        found["transfer_beats_direct"] = (
            f"A search without the model's gradient left {others:.1%}, and the same search with it "
            f"{direct:.1%}. Its gradient misleads, so its true worst case may be lower."
        )
    if scores["search"] < min(direct, others) - 2 * lead:
        found["search_beats_gradients"] = (
            f"Trial and error left {scores['search']:.1%}, and the best gradient "
            f"{min(direct, others):.1%}. More `rounds` may leave less."
        )
    if _has_no_effect(judge, searched):
        found["no_effect"] = (
            "Nothing that the attack tried changed the model's output. It may be out of this "
            "attacker's reach, or sit behind a filter that the search did not get past."
        )
    return found


def _has_no_effect(judge: Judge, searched: Graph) -> bool:
    """A model that reads no edges is rightly unmoved by new nodes."""
    clean = judge.logits(judge.clean)[judge.targets]
    if not is_same(judge.logits(searched)[judge.targets], clean):
        return False
    injects = searched.num_nodes > judge.clean.num_nodes
    edgeless = judge.clean.with_pairs(judge.clean.pairs[:, :0])
    return not (injects and is_same(judge.logits(edgeless)[judge.targets], clean))
