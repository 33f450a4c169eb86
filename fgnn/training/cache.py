"""Trained models, kept so that several attacks share one training."""

import json
from collections.abc import Callable

import torch
from torch import nn

from fgnn import kernels, reads
from fgnn.cache import Arrays, Entry
from fgnn.foreign import digest
from fgnn.foreign.isolation import matmul_precision
from fgnn.graph.fingerprint import fingerprint, graph_tensors
from fgnn.models.adapter import settings_digest
from fgnn.tasks.examples import Examples
from fgnn.training.loop import Epoch, History


def train_once(
    model: nn.Module,
    training: Examples,
    validation: Examples,
    recipe: object,
    train: Callable[[], History],
    again: bool = False,
) -> History:
    """Give `model` the weights that `train` gives it, from the cache if they are there.

    Args:
        model: Untrained. Its code, attributes and first weights are part of the cache's key, as
            is the random state in which its building has left PyTorch.
        training: The examples that `train` uses.
        validation: Those that choose its best epoch.
        recipe: All else that decides the weights, such as the seed and the settings.
        train: Trains `model` in place.
        again: Train even if the cache has the weights.
    """
    settings = settings_digest(model)
    known = [settings, digest(dict(model.state_dict())), digest([recipe, torch.get_rng_state()])]
    data = [fingerprint(*graph_tensors(x.graph), x.nodes, x.labels) for x in (training, validation)]
    key = [*known, data, validation.task.describe(), _arithmetic(training.graph.device)]
    key.append(reads.files_digest(reads.opened))
    entry, names = Entry("models", key if all(known) else None), list(model.state_dict())
    with entry.lock():
        if not again and (arrays := entry.load()):
            return _restore(model, arrays)
        history = train()
        # Weights alone cannot restore a model whose training has changed anything else in it.
        if settings_digest(model) == settings and list(model.state_dict()) == names:
            entry.save(_stored(model, history))
    return history


def _stored(model: nn.Module, history: History) -> Arrays:
    epochs = [vars(x) for x in history.epochs]
    record = {"epochs": epochs, "best": history.best.number, "cuda_graph": history.cuda_graph}
    try:
        weights = {f"state.{key}": x.cpu().numpy() for key, x in model.state_dict().items()}
    except TypeError:  # a sparse buffer, or a dtype that NumPy lacks
        return {}
    return weights | {"history": json.dumps(record).encode()}


def _restore(model: nn.Module, arrays: Arrays) -> History:
    record = json.loads(bytes(arrays.pop("history")))
    state = {key.removeprefix("state."): torch.from_numpy(x) for key, x in arrays.items()}
    model.eval().load_state_dict(state)
    epochs = [Epoch(**epoch) for epoch in record["epochs"]]
    return History(epochs, epochs[record["best"] - 1], record.get("cuda_graph"))


def _arithmetic(device: torch.device) -> str:
    """What decides the rounding, which training amplifies, and the stored times."""
    name, threads = kernels.name(device), torch.get_num_threads()
    if device.type != "cpu":
        switches = matmul_precision(), torch.are_deterministic_algorithms_enabled()
        return f"{name} on {torch.cuda.get_device_name(device)} with {switches}"
    return name if threads == 1 else f"{name} on {threads} threads"
