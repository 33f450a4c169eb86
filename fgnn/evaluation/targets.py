"""Score the targets of an attack on single nodes, on one graph or each on its own copy."""

import statistics
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from fgnn.console import progress
from fgnn.evaluation import steps
from fgnn.evaluation.outcome import Findings
from fgnn.evaluation.scenario import Scenario
from fgnn.graph import Graph, Graphs
from fgnn.results.nodes import as_curves
from fgnn.threats.targets import TargetedFlips, TargetNodes


def node_columns(job: Scenario, nodes: Tensor, before: Tensor, after: Tensor) -> dict[str, Tensor]:
    """What is known of each of the `nodes`, from its rows of the outputs `before` and `after`."""
    dataset, task = job.dataset, job.recipe.task
    labels = dataset.labels[nodes]
    graph = dataset.graph
    degrees = graph.count_links() if isinstance(graph, Graphs) else graph.count_neighbours()
    columns = {"node": nodes, "label": labels, "degree": degrees[nodes]}
    for prefix, outputs in (("clean_", before), ("", after)):
        columns[f"{prefix}prediction"] = task.predictions(outputs)
        columns[f"{prefix}margin"] = task.margins(outputs, labels)
    return columns


def score_targets(
    job: Scenario, flips: TargetedFlips, clean_outputs: Tensor, of_targets: Tensor
) -> Findings:
    """Each target's fate, and the metrics over them.

    Args:
        job: The run.
        flips: The attack's.
        clean_outputs: [draws, nodes, classes]: the `steps.answers` on the clean graph.
        of_targets: [draws, targets, classes], under the attack.
    """
    ids, nodes = job.dataset.node_ids, flips.targets.nodes
    columns = node_columns(job, nodes, clean_outputs[0, nodes], of_targets[0])
    columns["budget"] = flips.targets.budgets
    columns["spent"] = torch.tensor([len(flips.partners(node)) for node in nodes.tolist()])
    was_right, is_right = (
        torch.stack([job.recipe.task.predictions(x) == columns["label"] for x in drawn])
        for drawn in (clean_outputs[:, nodes], of_targets)
    )
    metrics = {
        "clean_target_acc": int(was_right.sum()) / was_right.numel(),
        "target_acc": int(is_right.sum()) / is_right.numel(),
    }
    was_right, is_right = torch.broadcast_tensors(was_right, is_right)
    if was_right.any():
        metrics["success_rate"] = int((was_right & ~is_right).sum()) / int(was_right.sum())
    return Findings(
        metrics,
        as_curves({name: x.tolist() for name, x in columns.items()}),
        {"target_ids": {str(x): ids[x] for x in nodes.tolist()}} if ids else {},
        list(_doubts(job, flips.targets, corrected=int((~was_right & is_right)[0].sum()))),
        columns,
    )


def score_copies(
    job: Scenario,
    flips: TargetedFlips,
    clean_outputs: Tensor,
    outputs_on: Callable[[Graph], Tensor],
) -> Findings:
    """Score each target on its own copy. The scores of an attacked graph are means over the copies.

    Args:
        job: The run.
        flips: The attack's.
        clean_outputs: [draws, nodes, classes]: the `steps.answers` on the clean graph.
        outputs_on: The same on an attacked graph, before the defence.
    """
    nodes, rows, scores = flips.targets.nodes.tolist(), [], []
    with progress("Scoring", len(nodes)) as advance:
        for done, node in enumerate(nodes, 1):
            is_attacked = len(flips.partners(node)) > 0
            outputs = outputs_on(flips.copy_for(node)) if is_attacked else clean_outputs
            rows.append(outputs[:, node].clone())
            scores.append(steps.scores(job, outputs, "test"))
            if job.stage == "evasion":
                scores[-1] |= steps.scores(job, outputs, "attacked_val")
            advance(done, f"copy {done} of {len(nodes)}")
    means = {key: statistics.mean(x[key] for x in scores) for key in scores[0]}
    return Findings(means) | score_targets(
        job, flips, clean_outputs, torch.stack(torch.broadcast_tensors(*rows), 1)
    )


def _doubts(job: Scenario, targets: TargetNodes, corrected: int) -> Iterator[str]:
    """Why the accuracy on the `targets` may be too high. The attack has `corrected` so many."""
    attack, count = job.attack, len(targets.nodes)
    if trained := int(torch.isin(targets.nodes, job.dataset.split.train).sum()):
        yield (
            f"Training nodes are {trained} of the {count} targets. The model has learned their "
            "labels, so they seem more robust than others."
        )
    others = int((~torch.isin(targets.nodes, job.dataset.split.test)).sum())
    if others and job.dataset.drawn_from is not None:
        yield (
            f"Training has seen {others} of the {count} targets, as the protocol hides only the "
            "test nodes that it draws. Name some of those, or let a rule choose."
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
