"""Find out what a module does by running it on the real graph, since signatures mislead."""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from fgnn.foreign import copy_of, seeded
from fgnn.foreign.isolation import full_precision
from fgnn.graph import Graph
from fgnn.limits import raise_if_device_fault
from fgnn.models.base import logits_of

CPU = torch.device("cpu")


@torch.no_grad()
def trial_output(model: nn.Module, graph: Graph) -> Tensor:
    """[nodes, classes] in evaluation mode and with fixed draws. Give it a model to spare."""
    with seeded(0), full_precision():
        model.eval()
        return logits_of(model, graph.clone())


def is_same(first: Tensor, second: Tensor) -> bool:
    """Whether two outputs differ by no more than the order of a sum can explain."""
    finite = second.nan_to_num(0, 0, 0)
    # Most entries of a softmax are about 0, and one huge one, as of a masked class, would hide all.
    typical = max(float(finite.abs().median()), float(finite.amax(1).abs().mean()))
    scale = min(float(finite.abs().max()), 100 * typical)
    return torch.allclose(first, second, rtol=1e-5, atol=1e-5 * scale, equal_nan=True)


def tells_apart(model: nn.Module, first: Graph, second: Graph) -> bool:
    """Whether `model` gives different outputs on two graphs of the same nodes."""
    return not is_same(*(trial_output(copy_of(model), x) for x in (first, second)))


def uses_edge_weights(model: nn.Module, graph: Graph) -> bool:
    """Some of PyG's models accept weights and ignore them."""
    weights = graph.adjacency.values
    uneven = weights * (1 + graph.edge_index.sum(0) % 3) / 4
    return has_gradient(model, graph, "edge weights") or tells_apart(
        model, graph, graph.with_weights(uneven)
    )


def has_gradient(model: nn.Module, graph: Graph, wanted: str) -> bool:
    """Whether the logits on `graph` have a gradient for the `features` or the `edge weights`."""
    is_features = wanted == "features"
    given = (graph.dense_x if is_features else graph.adjacency.values).clone().requires_grad_()
    graph = graph.with_features(given) if is_features else graph.with_weights(given)
    try:
        with seeded(0), torch.enable_grad():
            (model := copy_of(model)).eval()
            total = logits_of(model, graph).sum()
            return torch.autograd.grad(total, given, allow_unused=True)[0] is not None
    except (TypeError, ValueError, IndexError, RuntimeError, AssertionError) as error:
        raise_if_device_fault(error)
        return False  # as when it calls x.numpy(), or takes its third argument for another thing


def takes_more_nodes(model: nn.Module, graph: Graph) -> bool:
    """A model with a weight for each node does not."""
    if graph.device != CPU:  # on a GPU, an index out of range would spoil the whole process
        with suppress(RuntimeError):  # as when the model insists on its device
            trial_output(on_host := copy_of(model).to(CPU), graph.to(CPU))
            model, graph = on_host, graph.to(CPU)
    x = torch.cat([graph.dense_x, graph.dense_x[:1]])
    try:
        trial_output(copy_of(model), Graph.from_edges(x, graph.edge_index, graph.adjacency.values))
    except (ValueError, IndexError, RuntimeError) as error:
        raise_if_device_fault(error)
        return False
    return True


def rewired(graph: Graph) -> Graph:
    """The same nodes and as many edges, but between other nodes."""
    order = torch.randperm(graph.num_nodes, generator=torch.Generator().manual_seed(0))
    edges = order.to(graph.device)[graph.edge_index]
    return Graph.from_edges(graph.x, edges, graph.adjacency.values)


def arrays_in(value: Any, depth: int = 3) -> list[Any]:
    """The tensors, arrays and sparse matrices in `value`, or in its items or attributes."""
    if isinstance(getattr(value, "shape", None), tuple):
        return [value]
    if depth == 0 or callable(value):
        return []
    items = value if isinstance(value, dict | list | tuple) else getattr(value, "__dict__", {})
    inside = items.values() if isinstance(items, dict) else items
    return [array for item in inside for array in arrays_in(item, depth - 1)]
