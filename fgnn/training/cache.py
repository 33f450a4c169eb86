"""Trained models, kept so that several attacks share one training."""

import json
from collections.abc import Callable

import torch
from torch import nn

from fgnn import kernels
from fgnn.cache import Arrays, Entry, code_revision
from fgnn.data.dataset import fingerprint, graph_tensors
from fgnn.training.loop import Epoch, Examples, History

# Raise this when a built-in model comes to train differently, so that old entries are not reused.
REVISION = 1


def train_once(
    model: nn.Module,
    training: Examples,
    validation: Examples,
    recipe: object,
    train: Callable[[], History],
    again: bool = False,
) -> History:
    """Give `model` the weights that `train` gives it, from the cache unless `again`.

    `recipe` is all that decides them, apart from the examples, the model's code and the device.
    """
    data = [fingerprint(*graph_tensors(x.graph), x.nodes, x.labels) for x in (training, validation)]
    entry = Entry("models", [recipe, data, code_of(model), _arithmetic(training.graph.device)])

    def compute() -> Arrays:
        history = train()
        record = {"epochs": [vars(x) for x in history.epochs], "best": history.best.number}
        weights = {f"state.{key}": x.cpu().numpy() for key, x in model.state_dict().items()}
        return weights | {"history": json.dumps(record).encode()}

    if again:
        entry.save(compute())
    arrays = entry.get(compute)
    record = json.loads(bytes(arrays.pop("history")))
    state = {key.removeprefix("state."): torch.from_numpy(x) for key, x in arrays.items()}
    model.eval().load_state_dict(state)
    epochs = [Epoch(**epoch) for epoch in record["epochs"]]
    return History(epochs, epochs[record["best"] - 1])


def _arithmetic(device: torch.device) -> str:
    """What decides the rounding, which training amplifies, and the stored times."""
    name, threads = kernels.name(device), torch.get_num_threads()
    return name if threads == 1 or device.type != "cpu" else f"{name} on {threads} threads"


def code_of(model: nn.Module) -> list[str]:
    """The revisions of its layers' classes, apart from PyTorch's, some of which have no file."""
    kinds = {type(part) for part in model.modules()}
    return sorted(
        {str(code_revision(x, REVISION)) for x in kinds if not x.__module__.startswith("torch.")}
    )
