"""Which nodes a targeted attack aims at. They are chosen outside it, and alike for all victims."""

import torch
from torch import Tensor

from fgnn import seeds
from fgnn.attacks.surrogate import shared_gcn
from fgnn.attacks.target import CPU, Target
from fgnn.attacks.targeted.base import RULES, TargetedAttack
from fgnn.data import published
from fgnn.data.dataset import UNLABELLED, Dataset
from fgnn.errors import NotApplicableError, SettingError
from fgnn.tasks.margins import margins
from fgnn.threats.targets import TargetNodes

HIGH_DEGREE = 10  # Pro-GNN's targets have more neighbours than this
EXTREME, AT_RANDOM = 10, 20  # of the `margin` rule: the targets at each end, and between them


def select_targets(
    attack: TargetedAttack, dataset: Dataset, seed: int, device: torch.device = CPU
) -> TargetNodes:
    """The targets of `attack`, with their budgets.

    Args:
        attack: One with `target_nodes`.
        dataset: The clean data.
        seed: The attack's. The `margin` rule trains a GCN with it, and draws from it.
        device: Where that GCN is trained.
    """
    if attack.target_nodes == "margin":
        nodes = _by_margin(dataset, attack.part, seed, device)
    elif attack.target_nodes == "high_degree":
        nodes = _of_high_degree(dataset, attack.part)
    else:
        nodes = _named(dataset, attack.target_nodes)
    budgets = attack.budgets(dataset.graph.count_neighbours()[nodes])
    if (most := int(budgets.max())) >= dataset.graph.num_nodes:
        raise SettingError(
            f"A target has a budget of {most:,} flips, but there are only "
            f"{dataset.graph.num_nodes - 1:,} other nodes. Lower `flips` or `degree_share`."
        )
    return TargetNodes(nodes, budgets, bool(attack.separate))


def check_targets(attack: TargetedAttack, dataset: Dataset) -> None:
    """Raise a `SettingError` for what `select_targets` would refuse before any training."""
    if attack.target_nodes != "margin":
        select_targets(attack, dataset, 0)


def _named(dataset: Dataset, ids: tuple[int | str, ...]) -> Tensor:
    known = dataset.node_ids or range(dataset.graph.num_nodes)
    numbers = {str(name): number for number, name in enumerate(known)}
    for place, name in enumerate(texts := list(map(str, ids))):
        if name not in numbers:
            raise SettingError(
                f"`target_nodes` names {ids[place]!r}, and the graph has no such node. Its "
                f"{len(numbers):,} ids run from {known[0]!r} to {known[-1]!r}. Give some of those, "
                f"or a rule: {' or '.join(RULES)}."
            )
        if texts.index(name) < place:
            raise SettingError(f"`target_nodes` names {ids[place]!r} twice. Give each node once.")
        if dataset.labels[numbers[name]] == UNLABELLED:
            raise SettingError(
                f"`target_nodes` names {ids[place]!r}, which has no label to be scored by. Give "
                "it one, or leave it out."
            )
    return torch.tensor([numbers[name] for name in texts])


def _of_high_degree(dataset: Dataset, part: str) -> Tensor:
    # On Pubmed, Pro-GNN took a sample. On the other graphs the rule gives its targets.
    source = published.nettack_source(dataset.published, dataset.graph, dataset.split)
    if source == "pubmed" and part == "test":
        return published.nettack_targets(source)
    nodes, degrees = getattr(dataset.split, part).sort().values, dataset.graph.count_neighbours()
    chosen: Tensor = nodes[degrees[nodes] > HIGH_DEGREE]
    if len(chosen) == 0:
        raise NotApplicableError(
            f"target_nodes=high_degree finds no target: no {part} node has more than {HIGH_DEGREE} "
            "neighbours. Set target_nodes=margin, or give the ids of some nodes."
        )
    return chosen


def _by_margin(dataset: Dataset, part: str, seed: int, device: torch.device) -> Tensor:
    """By the margin in probability, as in the authors' code. A GCN of no victim's judges that."""
    nodes, rng = getattr(dataset.split, part).sort().values, seeds.generator("targets", seed)
    model = shared_gcn(Target.of(dataset, device=device), rng, hidden=16, layers=2)
    with torch.no_grad():
        logits = model.eval().logits(dataset.graph.to(device)).cpu()[nodes]
    margin, order = margins(logits.double().softmax(1), dataset.labels[nodes]).sort(stable=True)
    ranked: Tensor = nodes[order[margin > 0]]
    if len(ranked) == 0:
        raise NotApplicableError(
            f"target_nodes=margin finds no target: a GCN classifies no {part} node rightly. Give "
            "the ids of some nodes."
        )
    if len(ranked) > 2 * EXTREME + AT_RANDOM:
        drawn = torch.from_numpy(rng.choice(ranked[EXTREME:-EXTREME].numpy(), AT_RANDOM, False))
        ranked = torch.cat([ranked[:EXTREME], drawn, ranked[-EXTREME:]])
    return ranked.sort().values
