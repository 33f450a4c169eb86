"""Score the targets of an attack on single nodes, on one graph or each on its own copy."""

import statistics
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from fgnn.attacks.losses import margins
from fgnn.attacks.target import TargetNodes
from fgnn.attacks.targeted.budget import TargetedFlips
from fgnn.console import progress
from fgnn.data.dataset import Dataset
from fgnn.evaluation.steps import Steps
from fgnn.graph import Graph
from fgnn.results.nodes import as_curves
from fgnn.training.auc import roc_auc


def node_columns(
    dataset: Dataset, nodes: Tensor, clean_logits: Tensor, logits: Tensor
) -> dict[str, Tensor]:
    """What is known of each of the `nodes`, from its logits [nodes, classes] before and after."""
    labels = dataset.labels[nodes]
    columns = {"node": nodes, "label": labels, "degree": dataset.graph.count_neighbours()[nodes]}
    for prefix, output in (("clean_", clean_logits), ("", logits)):
        columns[f"{prefix}prediction"] = output.argmax(1)
        columns[f"{prefix}margin"] = margins(output, labels)
    return columns


def score_targets(steps: Steps, flips: TargetedFlips, clean_logits: Tensor, logits: Tensor) -> None:
    """Note each target's fate, and the metrics over them. Both logits are [targets, classes]."""
    dataset, nodes = steps.job.dataset, flips.targets.nodes
    columns = node_columns(dataset, nodes, clean_logits, logits)
    spent = torch.tensor([len(flips.partners(node)) for node in nodes.tolist()])
    steps.nodes = columns | {"budget": flips.targets.budgets, "spent": spent}
    steps.curves |= as_curves({name: x.tolist() for name, x in steps.nodes.items()})
    if dataset.node_ids:
        steps.perturbation["target_ids"] = {str(x): dataset.node_ids[x] for x in nodes.tolist()}
    was_right, is_right = (columns[f"{x}prediction"] == columns["label"] for x in ("clean_", ""))
    steps.metrics["clean_target_acc"] = int(was_right.sum()) / len(nodes)
    steps.metrics["target_acc"] = int(is_right.sum()) / len(nodes)
    if was_right.any():
        steps.metrics["success_rate"] = int((was_right & ~is_right).sum()) / int(was_right.sum())
    steps.warnings += _doubts(steps, flips.targets, corrected=int((~was_right & is_right).sum()))


def _doubts(steps: Steps, targets: TargetNodes, corrected: int) -> Iterator[str]:
    """Why the accuracy on the `targets` may be too high. The attack has `corrected` so many."""
    attack, count = steps.job.attack, len(targets.nodes)
    if trained := int(torch.isin(targets.nodes, steps.job.dataset.split.train).sum()):
        yield (
            f"Training nodes are {trained} of the {count} targets. The model has learned their "
            "labels, so they seem more robust than others."
        )
    if (spared := int((targets.budgets == 0).sum())) and getattr(attack, "degree_share", None):
        yield (
            f"The share of the degree is less than one flip for {spared} of the {count} targets, "
            "so they are not attacked."
        )
    if corrected and not getattr(attack, "knows_labels", True):
        yield (
            f"The attack has corrected {corrected} of the {count} targets, as it aims at their "
            "predictions, which were wrong. For the lowest accuracy, turn knows_labels on."
        )


def score_copies(
    steps: Steps, flips: TargetedFlips, clean_logits: Tensor, logits_on: Callable[[Graph], Tensor]
) -> None:
    """Score each target on its own copy. The other accuracies become means over the copies.

    Args:
        steps: The run, whose model has been tested on the clean graph.
        flips: The attack's.
        clean_logits: [nodes, classes], on the clean graph.
        logits_on: The same on an attacked graph, before the defence.
    """
    nodes, rows, scores = flips.targets.nodes.tolist(), [], []
    with progress("Scoring", len(nodes)) as advance:
        for done, node in enumerate(nodes, 1):
            logits = logits_on(flips.copy_for(node)) if len(flips.partners(node)) else clean_logits
            rows.append(logits[node].clone())
            scores.append(_scores(steps, logits))
            advance(done, f"copy {done} of {len(nodes)}")
    steps.metrics |= {key: statistics.mean(x[key] for x in scores) for key in scores[0]}
    score_targets(steps, flips, clean_logits[nodes], torch.stack(rows))


def _scores(steps: Steps, logits: Tensor) -> dict[str, float]:
    """One copy's values of those metrics of an attacked graph that the run has."""
    dataset, found = steps.job.dataset, {}
    for name, nodes in (("test", dataset.split.test), ("attacked_val", dataset.split.val)):
        own, labels = logits[nodes], dataset.labels[nodes]
        if f"{name}_acc" in steps.metrics:
            found[f"{name}_acc"] = int((own.argmax(1) == labels).sum()) / len(nodes)
        if f"{name}_auc" in steps.metrics:
            found[f"{name}_auc"] = float(roc_auc(own, labels))
    return found
