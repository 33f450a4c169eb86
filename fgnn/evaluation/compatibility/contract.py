"""Whether a user's module keeps to the contract: what it reads, and what it returns."""

import re
from dataclasses import replace

import torch
from torch import nn

from fgnn.data.dataset import UNLABELLED
from fgnn.errors import FgnnError, ModelError, NotApplicableError, SettingError
from fgnn.evaluation.compatibility.naming import name_of, undefended
from fgnn.evaluation.scenario import Scenario
from fgnn.foreign import copy_of, seeded
from fgnn.graph import Graph, Graphs
from fgnn.limits import require_memory
from fgnn.models import probes
from fgnn.models.base import CONTRACT, GRAPH_CONTRACT, device_of, logits_of

DENSE_COPIES = 4  # of the features, that are held at once while a user's module is tried
_PROBABILITY = (
    "returns one probability for each node, which fgnn would take for a logit. Let it return the "
    "logit, before the sigmoid."
)
_AFTER_SIGMOID = re.compile(
    "ConstantPad|View|Reshape|Squeeze|Unsqueeze|Select|Slice|Clone|ToCopy|Alias|Clamp|Log[B1]"
)


def check_dense_features(name: str, graph: Graph) -> None:
    """A user's module gets dense copies, which for the identity are nodes × nodes."""
    if graph.device.type == "cpu" and not isinstance(graph.x, torch.Tensor):
        nodes, features = graph.x.shape
        what = f"{name}, which gets all {nodes:,} × {features:,} features as a dense tensor,"
        require_memory(DENSE_COPIES * 4 * nodes * features, what, "one of fgnn's own models")


def check_output(model: nn.Module, graph: Graph, classes: int) -> None:
    name, has_graphs = name_of(model), isinstance(graph, Graphs)
    contract = GRAPH_CONTRACT if has_graphs else CONTRACT
    data = f"a batch of {graph.num_items} graphs" if has_graphs else "the clean graph"
    try:
        output = probes.trial_output(copy_of(model), graph)
    except FgnnError:
        raise
    except Exception as error:
        raise ModelError(
            f"{name} fails on {data}, of {graph.num_nodes:,} nodes and "
            f"{graph.num_features:,} features: {type(error).__name__}: {error}. {contract}"
        ) from error
    # Graphs that are only attacked need not have every class.
    if output.shape[1] < classes or (output.shape[1] > classes and not has_graphs):
        width = 1 if _is_single(output) else output.shape[1]
        raise SettingError(f"{name} returns {width} logits for {classes} classes. {contract}")
    if _is_single(output) and _ends_in_sigmoid(model, graph):
        raise SettingError(f"{name} {_PROBABILITY}")


def _is_single(output: torch.Tensor) -> bool:
    """Whether `output` [nodes, classes] is one number for each node, padded by `checked_logits`."""
    return output.shape[1] == 2 and not output[:, 0].any()


def check_trained_output(model: nn.Module, graph: Graph) -> None:
    """A trained logit takes both signs, or at least leaves [0, 1]. A probability cannot."""
    output = probes.trial_output(copy_of(undefended(model)), graph)
    if _is_single(output) and output.min() >= 0 and output.max() <= 1:
        raise SettingError(
            f"{name_of(model)} {_PROBABILITY} If its output z is a logit that happens to stay "
            "between 0 and 1, return the two columns −z/2 and z/2."
        )


def _ends_in_sigmoid(model: nn.Module, graph: Graph) -> bool:
    """Whether the output is a sigmoid, or a logarithm of one, perhaps reshaped or clamped."""
    with seeded(0), torch.enable_grad():
        step = logits_of(copy_of(undefended(model)).eval().requires_grad_(), graph).grad_fn
    while step is not None and _AFTER_SIGMOID.match(step.name()):
        step = step.next_functions[0][0]
    return step is not None and "Sigmoid" in step.name()


def check_labels_unread(model: nn.Module, job: Scenario) -> None:
    """A model may take the known labels as an input. It gets 0 for all others."""
    graph = job.dataset.graph.to(device_of(model))
    if (own := graph.attributes) is None or "y" not in own.nodes:
        return
    hidden = (job.dataset.known_labels == UNLABELLED).nonzero().flatten()
    y = own.nodes["y"].index_fill(0, hidden.to(graph.device), 1)
    if probes.reads(undefended(model), graph, replace(own, nodes=own.nodes | {"y": y})):
        raise SettingError(
            f"The output of {name_of(model)} depends on the labels of the test nodes, or of nodes "
            "in no mask, which fgnn hides. Let it read only data.y[data.train_mask], and put "
            "every node whose label it may know into train_mask."
        )


def check_wrapper(model: nn.Module, wrapped: nn.Module, graph: Graph) -> None:
    """A user's defence may wrap the model in a module that passes on only the edges."""
    if (own := graph.attributes) is None:
        return
    for name in [*own.edge_features, *(x for x in own.nodes if x != "x")]:
        lacking = own.without(name)
        if probes.reads(model, graph, lacking) and not probes.reads(wrapped, graph, lacking):
            raise NotApplicableError(
                f"{name_of(model)} reads data.{name}, and the defence's wrapper does not hand it "
                f"on. Give the wrapper's forward an argument {name}."
            )
