"""When the attack happens. A protocol is a function of a run's `Steps`."""

from fgnn.experiment.steps import Steps


def poisoning(steps: Steps) -> None:
    """The victim is trained, validated and tested on the attacked graph."""
    graph = steps.defend(steps.attack())
    steps.test(steps.train(graph), graph)


def evasion(steps: Steps) -> None:
    """The victim is trained and validated on the clean graph, and then meets the attacked one."""
    clean, split = steps.defend(steps.job.dataset.graph), steps.job.dataset.split
    model = steps.train(clean)
    graph = steps.defend(steps.attack())
    steps.metrics["clean_test_acc"] = steps.accuracy(model, clean, split.test)
    steps.metrics["attacked_val_acc"] = steps.accuracy(model, graph, split.val)
    steps.test(model, graph)
