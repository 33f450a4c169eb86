"""The floor: the score of the best of a few models that read no edge, chosen on validation nodes.

No attack on the edges or by injection can lower it, so a model that falls below it would have done
better to answer without the graph. The MLP always counts. The taught MLP counts under evasion
alone, since under poisoning its teacher would read the attacked graph. And it is never scored on a
node for which it has learned its teacher's answer, or it would keep the GCN's clean score.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn

from fgnn import kernels, seeds
from fgnn.cache import Entry
from fgnn.console import say
from fgnn.data.dataset import Dataset
from fgnn.defenses import Compose
from fgnn.evaluation import steps
from fgnn.evaluation.filtering import Filter
from fgnn.evaluation.scenario import Scenario
from fgnn.foreign import seeded
from fgnn.graph import Graph
from fgnn.graph.features import Features, feature_tensors, select_rows
from fgnn.models import MLP, Pooled, TaughtMLP
from fgnn.tasks import NODES, Task
from fgnn.tasks.examples import Examples
from fgnn.training.loop import train
from fgnn.training.recipe import Recipe
from fgnn.training.settings import Training
from fgnn.training.teaching import taught_by

HIDDEN = 64  # of each
# The first gains some points on bags of words, and may lose them where there are few features.
STUDENTS = tuple(partial(TaughtMLP, input_dropout=rate) for rate in (0.5, 0.0))
# The most numbers that one epoch may touch. That keeps a training to some seconds.
MAX_SIZE = 10**7
MAX_NODES_OF_GRAPHS = 10**6
GRAPH_TRAINING = Training(epochs=100)

Kind = Callable[..., nn.Module]  # takes the numbers of features and classes, and the width

_known: dict[tuple[str, ...], dict[str, Any]] = {}


def floor_scores(
    dataset: Dataset, task: Task = NODES, stage: str = "evasion", kernel_choice: str = "auto"
) -> dict[str, Any]:
    """What a result records: `floor_SCORE`, its `floor_model`, and `mlp_METRIC` for each metric.

    They are computed once for each data and split. The result is empty if the data is larger than
    `MAX_SIZE` allows, or if the training fails: no run is to be lost for its floor.

    Args:
        dataset: The clean data, as the protocol has prepared it.
        task: Its score chooses the epochs and the model.
        stage: That of the protocol.
        kernel_choice: `auto` or `portable`. They round differently, so each has its own floor.
    """
    is_taught = _can_teach(dataset, stage)
    protocol = f"{type(dataset.split).__name__} {dataset.inductive} {is_taught}"
    key = kernel_choice, task.metric, protocol, *dataset.fingerprints.values()
    if key not in _known:
        try:
            with kernels.use(kernel_choice), seeded(0):
                torch.set_num_threads(1)  # each number of threads rounds differently
                entry = Entry("models/floors", key)
                if (scores := entry.load()) is None:
                    entry.save(scores := _scores(dataset, task, is_taught))
            _known[key] = _as_metrics({name: float(x) for name, x in scores.items()}, task)
        except Exception as error:
            say(f"warning: the floor is left out: {type(error).__name__}: {error}")
            _known[key] = {}
    return dict(_known[key])


def best_edgeless(job: Scenario) -> tuple[str, Scenario]:
    """The floor as a victim that can be attacked: its name, and its run on the data of `job`.

    Its training is in the cache. The taught MLP takes part only if the test nodes are hidden.
    """
    dataset, task = job.dataset, job.recipe.task
    is_taught = dataset.inductive and _can_teach(dataset, job.stage)

    def run_of(kind: Kind) -> Scenario:
        recipe = replace(_recipe(kind, dataset, task), seed=job.recipe.seed)
        recipe = replace(recipe, device=job.recipe.device)
        return Scenario(dataset=dataset, recipe=recipe, stage=job.stage)

    def validation_score(kind: Kind) -> float:
        run = run_of(kind)
        return float(steps.train(run, Filter(run.recipe))[1].metrics[f"val_{task.metric}"])

    kinds: list[Kind] = [MLP, *STUDENTS] if is_taught else [MLP]
    best = max(kinds, key=validation_score)
    return "mlp" if best is MLP else "taught_mlp", run_of(best)


def _can_teach(dataset: Dataset, stage: str) -> bool:
    """Whether training has a clean graph, with nodes for a teacher to label."""
    has_unlabelled = len(dataset.split.unlabelled(dataset.graph.num_nodes)) > 0
    return (
        stage == "evasion" and not dataset.has_graphs and (has_unlabelled or not dataset.inductive)
    )


def _recipe(kind: Kind, dataset: Dataset, task: Task) -> Recipe:
    graph, settings = dataset.graph, Training()
    build: Callable[[], nn.Module] = partial(kind, graph.num_features, dataset.num_classes, HIDDEN)
    if dataset.has_graphs:
        build, settings = partial(_pooled_mlp, dataset), GRAPH_TRAINING
    return Recipe(
        build=lambda: build().to(graph.x.dtype),
        training=settings.for_metric(task.metric),
        defense=Compose(),
        split=dataset.split,
        labels=dataset.known_labels,
        seed=0,
        device=graph.device,
        task=task,
    )


def _pooled_mlp(dataset: Dataset) -> nn.Module:
    """A deep set of the nodes' features, which is the baseline of Errica et al. (2020)."""
    return Pooled(MLP(dataset.graph.num_features, HIDDEN, layers=1), dataset.num_classes, HIDDEN)


def _scores_of_graphs(dataset: Dataset, task: Task) -> dict[str, float]:
    """All are those of the epoch that is best by the task's score."""
    if dataset.graph.num_nodes > MAX_NODES_OF_GRAPHS:
        return {}
    recipe, test = _recipe(MLP, dataset, task), dataset.split.test
    victim, _ = recipe.fit(*recipe.examples(dataset.graph, lambda graphs: graphs))
    found = task.metrics(victim.outputs(dataset.graph)[test], dataset.labels[test])
    return {f"mlp_{metric}": score for metric, score in found.items()}


def _as_metrics(scores: dict[str, float], task: Task) -> dict[str, Any]:
    if f"mlp_{task.metric}" not in scores:
        return {}
    name = "taught_mlp" if "taught_mlp" in scores else "mlp"
    floor = scores.pop("taught_mlp", scores[f"mlp_{task.metric}"])
    return scores | {f"floor_{task.metric}": floor, "floor_model": name}


def _scores(dataset: Dataset, task: Task, is_taught: bool) -> dict[str, float]:
    """The MLP's metrics, and as `taught_mlp` that one's score if validation prefers it.

    Each metric is that of the epoch which is best by the same metric on the validation nodes, as
    the most accurate epoch may be an early one that never predicts a rare class.
    """
    if dataset.has_graphs:
        return _scores_of_graphs(dataset, task)
    graph, split, labels = dataset.graph, dataset.split, dataset.labels
    if _epoch_size(graph, len(split.train) + len(split.val)) > MAX_SIZE:
        return {}
    training, scores, val_scores = _rows(graph.x, split.train, labels[split.train], task), {}, {}
    names = (task.metric_names(labels[x], dataset.num_classes) for x in (split.val, split.test))
    for metric in sorted(set.intersection(*map(set, names))):
        settings = Training(monitor=f"val_{metric}")
        outputs, val_scores[metric] = _mlp_outputs(MLP, dataset, training, split.test, settings)
        scores[f"mlp_{metric}"] = float(task.measure(metric, outputs, labels[split.test]))
    if is_taught and _epoch_size(graph, graph.num_nodes) + graph.edge_index.numel() <= MAX_SIZE:
        outputs, val_score = _taught_outputs(dataset, task)
        if val_score > val_scores[task.metric]:
            scores["taught_mlp"] = task.score(outputs, labels[split.test.sort().values])
    return scores


def _taught_outputs(dataset: Dataset, task: Task) -> tuple[Tensor, float]:
    """The logits of the best of the `STUDENTS` for the sorted test nodes, and its validation score.

    If the training graph has the test nodes, two students of each kind share them. Each learns the
    teacher's answers for one half, and answers for the other.
    """
    recipe, test = _recipe(TaughtMLP, dataset, task), dataset.split.test.long().sort().values
    settings = recipe.training
    assert settings is not None
    examples = recipe.examples(dataset.graph, lambda graph: graph, dataset.inductive)
    with seeded(seeds.derive("floor's teacher", 0)):
        teacher = recipe.build().new_teacher().to(dataset.graph.x.dtype)  # type: ignore[operator]
        taught = taught_by(teacher, *examples, settings)
        folds = [test] if dataset.inductive else test[torch.randperm(len(test))].chunk(2)

    def lessons(fold: Tensor) -> Examples:
        is_learned = ~torch.isin(taught.nodes, fold[:0] if dataset.inductive else fold)
        return _rows(taught.graph.x, taught.nodes[is_learned], taught.labels[is_learned], task)

    def answers(kind: Kind) -> tuple[Tensor, float]:
        found = [_mlp_outputs(kind, dataset, lessons(fold), fold, settings) for fold in folds]
        outputs, val_scores = zip(*found, strict=True)
        return torch.cat(outputs)[torch.cat(list(folds)).argsort()], fmean(val_scores)

    return max(map(answers, STUDENTS), key=lambda found: found[1])


def _mlp_outputs(
    kind: Kind, dataset: Dataset, training: Examples, nodes: Tensor, settings: Training
) -> tuple[Tensor, float]:
    """Train an MLP. Return its logits for `nodes`, and the task's score on the validation nodes."""
    x, val, task = dataset.graph.x, dataset.split.val, training.task
    with seeded(seeds.derive("floor", 0)):
        model = kind(dataset.graph.num_features, dataset.num_classes, HIDDEN).to(x.dtype)
        history = train(model, training, _rows(x, val, dataset.labels[val], task), settings)
    return task.outputs(model.requires_grad_(False), _edgeless(x, nodes)), history.best.val_score


def _rows(x: Features, nodes: Tensor, labels: Tensor, task: Task) -> Examples:
    """Some `nodes` with their `labels` [nodes], in a graph of their own."""
    return Examples(_edgeless(x, nodes), torch.arange(len(nodes)), labels, task)


def _edgeless(x: Features, nodes: Tensor) -> Graph:
    return Graph.from_edges(select_rows(x, nodes.long()), torch.empty(2, 0, dtype=torch.long))


def _epoch_size(graph: Graph, rows: int) -> float:
    """About how many stored features, activations and weights an epoch on `rows` nodes touches."""
    stored = max(x.numel() for x in feature_tensors(graph.x))
    return stored * rows / graph.num_nodes + HIDDEN * (rows + graph.num_features)
