"""Which score a run has, and whether the data can give it."""

from torch import Tensor

from fgnn.data.dataset import Dataset
from fgnn.errors import NotApplicableError, check_choice
from fgnn.evaluation.scenario import Scenario
from fgnn.metrics import METRICS
from fgnn.tasks import GraphClassification, NodeClassification, Task

# The accuracy of a constant answer from which classes are imbalanced: of two, and of more.
LOPSIDED_BINARY, LOPSIDED = 2 / 3, 1 / 2


def task_for(metric: str, dataset: Dataset) -> Task:
    """The task of `dataset` that is scored by `accuracy`, `balanced_accuracy` or `auc`."""
    check_choice("metric", metric, METRICS)
    return (GraphClassification if dataset.has_graphs else NodeClassification)(METRICS[metric])


def suited_metric(dataset: Dataset) -> str:
    """`accuracy`, unless a constant answer does well by it: then `auc` or `balanced_accuracy`.

    It reads no test label. The validation nodes count by themselves, as the training nodes are
    often drawn in equal numbers from each class.
    """
    training, validation = (dataset.labels[x] for x in (dataset.split.train, dataset.split.val))
    largest = max(_largest_share(training), _largest_share(validation))
    if largest < (LOPSIDED_BINARY if dataset.num_classes == 2 else LOPSIDED):
        return "accuracy"
    has_auc = dataset.num_classes == len(validation.unique()) == 2
    return "auc" if has_auc else "balanced_accuracy"


def _largest_share(labels: Tensor) -> float:
    return int(labels.bincount().max()) / len(labels)


def check_metric(job: Scenario) -> None:
    """ROC AUC needs two classes, and both among the nodes on which it is measured."""
    training = job.recipe.training
    if job.recipe.task.metric == "auc":
        _check_binary(job.dataset, ("val", "test"), "metric=auc", "metric=balanced_accuracy")
    elif training and training.monitored == "auc":
        _check_binary(job.dataset, ("val",), "monitor=val_auc", "monitor=val_loss")


def _check_binary(dataset: Dataset, parts: tuple[str, ...], setting: str, remedy: str) -> None:
    for part in parts:
        found = len(dataset.labels[getattr(dataset.split, part)].unique())
        if dataset.num_classes != 2 or found == 1:
            name = "validation" if part == "val" else part
            items = "graphs" if dataset.has_graphs else "nodes"
            raise NotApplicableError(
                f"{setting} needs two classes, and the data has {dataset.num_classes}, of which "
                f"{found} among the {name} {items}. Use {remedy}."
            )
