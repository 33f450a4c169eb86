"""The floor: what the default MLP scores on the clean data.

It reads no edge, so no attack on the edges or by injection can lower its score. A model that an
attack pushes below it would have done better without the graph.
"""

import torch
from torch import Tensor

from fgnn import kernels, seeds
from fgnn.cache import Entry
from fgnn.console import say
from fgnn.data.dataset import Dataset
from fgnn.foreign import seeded
from fgnn.graph import Graph
from fgnn.graph.features import feature_tensors, select_rows
from fgnn.models import MLP
from fgnn.tasks.examples import Examples
from fgnn.training.loop import train
from fgnn.training.settings import Training

HIDDEN = 64
# The most numbers that one epoch may touch. That keeps the training to some seconds.
MAX_SIZE = 10**7

_known: dict[tuple[str, ...], dict[str, float]] = {}


def mlp_floor(dataset: Dataset, kernel_choice: str = "auto") -> dict[str, float]:
    """The default MLP's test accuracy as `mlp_acc`, and for two classes its ROC AUC as `mlp_auc`.

    They are computed once for each data and split. The result is empty if the data is larger than
    `MAX_SIZE` allows, or if the training fails: no run is to be lost for its floor.

    Args:
        dataset: The clean data.
        kernel_choice: `auto` or `portable`. They round differently, so each has its own floor.
    """
    key = kernel_choice, *dataset.fingerprints.values()
    if key not in _known:
        try:
            with kernels.use(kernel_choice):
                _known[key] = _cached_scores(dataset, key)
        except Exception as error:
            say(f"warning: the MLP floor is left out: {type(error).__name__}: {error}")
            _known[key] = {}
    return dict(_known[key])


def _cached_scores(dataset: Dataset, key: tuple[str, ...]) -> dict[str, float]:
    entry = Entry("models/floors", key)
    if (scores := entry.load()) is None:
        entry.save(scores := _scores(dataset))
    return {name: float(score) for name, score in scores.items()}


def _scores(dataset: Dataset) -> dict[str, float]:
    """Each metric is that of the epoch which is best by the same metric on the validation nodes.

    The most accurate epoch may be an early one that never predicts a rare class.
    """
    if _epoch_size(dataset) > MAX_SIZE:
        return {}
    split, classes = dataset.split, dataset.num_classes
    training, validation, test = (_rows(dataset, x) for x in (split.train, split.val, split.test))

    def score(metric: str) -> float:
        with seeded(seeds.derive("floor", 0)):
            torch.set_num_threads(1)  # each number of threads rounds differently
            model = MLP(dataset.graph.num_features, classes, HIDDEN).to(dataset.graph.x.dtype)
            train(model, training, validation, Training(monitor=f"val_{metric}"))
            outputs = test.task.outputs(model.requires_grad_(False), test.graph)
        return float(test.task.measure(metric, outputs, test.labels))

    of_validation, of_test = (x.task.metric_names(x.labels, classes) for x in (validation, test))
    return {f"mlp_{metric}": score(metric) for metric in of_test if metric in of_validation}


def _rows(dataset: Dataset, nodes: Tensor) -> Examples:
    """The features and labels of `nodes` alone, in a graph without edges."""
    no_edges = torch.empty(2, 0, dtype=torch.long)
    graph = Graph.from_edges(select_rows(dataset.graph.x, nodes.long()), no_edges)
    return Examples(graph, torch.arange(len(nodes)), dataset.labels[nodes])


def _epoch_size(dataset: Dataset) -> float:
    """About how many stored features, activations and weights one epoch touches."""
    graph, rows = dataset.graph, len(dataset.split.train) + len(dataset.split.val)
    stored = max(x.numel() for x in feature_tensors(graph.x))
    return stored * rows / graph.num_nodes + HIDDEN * (rows + graph.num_features)
