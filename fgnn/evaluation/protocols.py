"""When the attack happens. A protocol is a function of a run's `Steps`."""

from fgnn.evaluation.certification import certify
from fgnn.evaluation.steps import Steps
from fgnn.evaluation.targets import score_copies, score_targets
from fgnn.models import GraphModel

CHANCE = 0.05  # of accuracy, which a small test set may gain by luck


def poisoning(steps: Steps) -> None:
    """The victim is trained, validated and tested on the attacked graph.

    Targets with their own copies of the graph each have a victim of their own.
    """
    attacked = steps.poison()
    if (flips := steps.targeted) and flips.has_copies:
        model, clean = steps.train_clean(), steps.defend(flips.clean)
        steps.test(model, clean)
        score_copies(steps, flips, steps.logits(model, clean), steps.trial_logits)
    else:
        graph = steps.defend(attacked)
        steps.test(model := steps.train(graph), graph)
        if flips:
            rehearsal, nodes = Steps(steps.job, steps.device), flips.targets.nodes
            before = rehearsal.logits(rehearsal.train_clean(), rehearsal.defend(flips.clean))
            score_targets(steps, flips, before[nodes], steps.logits(model, graph)[nodes])
    certify(steps, model, is_poisoned=steps.job.has_budget)


def evasion(steps: Steps) -> None:
    """The victim is trained and validated on clean data, and then meets the attacked graph."""
    evade(steps, model := steps.train_clean())
    certify(steps, model)


def evade(steps: Steps, model: GraphModel) -> None:
    """The middle of `evasion`: attack the trained `model`, and score it before and after."""
    split = steps.job.dataset.split
    clean = steps.defend(steps.job.dataset.graph)
    attacked, flips = steps.attack(model), steps.targeted
    graph = clean if flips and flips.has_copies else steps.defend(attacked)
    steps.score("clean_test", model, clean, split.test)
    steps.score("attacked_val", model, graph, split.val)
    steps.test(model, graph)
    if flips and flips.has_copies:
        before = steps.logits(model, clean)
        score_copies(steps, flips, before, lambda copy: steps.trial_logits(copy, model))
    elif flips:
        before, after = (steps.logits(model, x)[flips.targets.nodes] for x in (clean, graph))
        score_targets(steps, flips, before, after)
    else:
        _warn_if_helped(steps)


def _warn_if_helped(steps: Steps) -> None:
    before, after = steps.metrics["clean_test_acc"], steps.metrics["test_acc"]
    if after > before + CHANCE and not getattr(steps.job.attack, "knows_labels", True):
        steps.warnings.append(
            f"The attack has raised the accuracy from {before:.1%} to {after:.1%}, as it aims at "
            "the predictions, many of which were wrong. Turn knows_labels on."
        )
