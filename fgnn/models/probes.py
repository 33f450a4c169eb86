"""Find out what a module does by running it on the real graph, since signatures mislead."""

from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor, nn

from fgnn.foreign import copy_of, seeded
from fgnn.foreign.isolation import full_precision
from fgnn.graph import Graph, Graphs
from fgnn.graph.attributes import Attributes
from fgnn.limits import raise_if_device_fault
from fgnn.models.base import logits_of

CPU = torch.device("cpu")
FAINT = 1e-7  # the weight of a block attack's unlikely candidates
FAINT_EDGES = 100  # about so many are tried
REPEATS = 6  # after which an output that has stayed the same is not taken for random


@torch.no_grad()
def trial_output(model: nn.Module, graph: Graph, seed: int = 0) -> Tensor:
    """[items, classes] in evaluation mode and with fixed draws. Give it a model to spare."""
    with seeded(seed), full_precision():
        model.eval()
        if isinstance(graph, Graphs):
            return torch.cat([logits_of(model, some.clone()) for some in graph.in_passes()])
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
    except Exception as error:
        raise_if_device_fault(error)
        return False  # as when it calls x.numpy(), or takes its third argument for another thing


def ignores_faint_edges(model: nn.Module, graph: Graph) -> bool:
    """Whether edges of weight near 0 leave the output as it is, as a block attack assumes.

    A model that counts its edges takes them for whole ones, and its gradient then says little.
    """
    new = rewired(graph).pairs[:, :: max(1, graph.pairs.shape[1] // FAINT_EDGES)]
    is_new = ~torch.isin(graph.keys(new), graph.keys(graph.pairs))
    new = new[:, is_new & (graph.adjacency.pattern.indptr.diff()[new] > 0).all(0)]

    # Just off 1, so that all three calls pass weights: some layers act otherwise without any.
    graph = graph.with_weights(graph.adjacency.values * (1 + 1e-6))

    def with_new(weight: float) -> Tensor:
        weights = torch.cat([graph.pair_weights, graph.pair_weights.new_full(new[0].shape, weight)])
        more = graph.with_pairs(torch.cat([graph.pairs, new], 1), weights)
        return trial_output(copy_of(model), more)

    clean = trial_output(copy_of(model), graph)
    return bool((with_new(FAINT) - clean).norm() <= 0.01 * (with_new(1) - clean).norm())


def reads(model: nn.Module, graph: Graph, other: Attributes) -> bool:
    """Whether `model` fails, or answers otherwise, when the graph has these `other` attributes."""
    assert graph.attributes is not None
    expected = trial_output(copy_of(model), graph)
    try:
        if is_same(trial_output(copy_of(model), replace(graph, attributes=other)), expected):
            return False
    except Exception as error:
        raise_if_device_fault(error)
        return True
    return is_repeatable(model, graph, REPEATS)


def is_repeatable(model: nn.Module, graph: Graph, repeats: int) -> bool:
    """Whether fixed seeds fix the output. They do not reach SciPy's eigenvectors, for one."""
    expected, own = trial_output(copy_of(model), graph), graph.attributes or Attributes()
    # A further attribute makes it another graph, for which a transform runs anew.
    marked = (replace(own, others=own.others | {"trial": x}) for x in range(repeats))
    outputs = (trial_output(copy_of(model), replace(graph, attributes=x)) for x in marked)
    return all(is_same(x, expected) for x in outputs)


def takes_more_nodes(model: nn.Module, graph: Graph) -> bool:
    """A model with a weight for each node does not."""
    if graph.device != CPU:  # on a GPU, an index out of range would spoil the whole process
        with suppress(RuntimeError):  # as when the model insists on its device
            trial_output(on_host := copy_of(model).to(CPU), graph.to(CPU))
            model, graph = on_host, graph.to(CPU)
    x = torch.cat([graph.dense_x, graph.dense_x[:1]])
    try:
        trial_output(
            copy_of(model), graph.with_features(x).with_pairs(graph.pairs, graph.pair_weights)
        )
    except (ValueError, IndexError, RuntimeError) as error:
        raise_if_device_fault(error)
        return False
    return True


def rewired(graph: Graph) -> Graph:
    """The same nodes and as many edges, but between other nodes."""
    edges = node_order(graph, 0)[graph.edge_index]
    return Graph.from_edges(graph.x, edges, graph.adjacency.values).like(graph)


def node_order(graph: Graph, seed: int) -> Tensor:
    """[nodes]: a random order that the `seed` fixes. Of `Graphs`, each keeps its own nodes."""
    generator = torch.Generator().manual_seed(seed)
    order = torch.randperm(graph.num_nodes, generator=generator).to(graph.device)
    return order[graph.batch[order].argsort(stable=True)] if isinstance(graph, Graphs) else order
