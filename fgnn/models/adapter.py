"""The one adapter between fgnn and any model that it does not ship."""

import weakref
from typing import Any

from torch import Tensor, nn

from fgnn.foreign import attributes_of, digest, is_foreign, tensor_hooks
from fgnn.graph import Graph, Graphs
from fgnn.models.base import (
    GraphModel,
    Wrapper,
    checked_graph_logits,
    checked_logits,
    has_foreign_parts,
    hooks_of,
    logits_of,
    loss_of,
)
from fgnn.models.stale import Caches, clear_caches, find_caches
from fgnn.models.votes import averaging


class Adapter(Wrapper):
    """A user's `module` as a `GraphModel`, which can neither damage a graph nor keep one.

    The module gets copies, and whatever it has cached of one graph is cleared before it meets
    another. Its attributes can be read from the adapter.
    """

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module, self.training = module, module.training
        self._caches: Caches | None = None
        self._last_graph: weakref.ref[Graph] | None = None

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        count, nodes = (graph.num_items, None) if nodes is None else (len(nodes), nodes.clone())
        output = logits_of(self.module, self._prepared(graph), nodes)
        if isinstance(graph, Graphs):
            return checked_graph_logits(self.module, output, count, graph.num_nodes)
        return checked_logits(self.module, output, count)

    def loss(self, graph: Graph, nodes: Tensor, labels: Tensor) -> Tensor:
        return loss_of(self.module, self._prepared(graph), nodes.clone(), labels.clone())

    def diagnostics(self) -> dict[str, Tensor]:
        return self.module.diagnostics() if isinstance(self.module, GraphModel) else {}

    def growth(self, graph: Graph) -> float | None:
        is_ours = isinstance(self.module, GraphModel)
        return self.module.growth(self._prepared(graph)) if is_ours else None  # type: ignore[operator]

    def forget_graph(self) -> None:
        clear_caches(self.module, self._caches or {})
        self._last_graph = None

    def _prepared(self, graph: Graph) -> Graph:
        """The graph to hand over. `logits_of` copies the tensors for a plain module."""
        if self._caches is None:
            with averaging(1):  # the search calls the module many times
                self._caches = find_caches(self.module, graph)
        if self._last_graph is None or self._last_graph() is not graph:
            self.forget_graph()
            self._last_graph = weakref.ref(graph)
        return graph.clone() if isinstance(self.module, GraphModel) else graph

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("_"):
                raise
            return getattr(super().__getattr__("module"), name)


def adapted(model: nn.Module) -> GraphModel:
    """The adapter of `model`, or `model` itself if it is all fgnn's own and needs no copies."""
    is_safe = isinstance(model, Adapter) or not has_foreign_parts(model)
    return model if is_safe and isinstance(model, GraphModel) else Adapter(model)


def unwrapped(model: nn.Module) -> nn.Module:
    """The module within an adapter, with no graph left in its caches. Any other as it is."""
    if not isinstance(model, Adapter):
        return model
    model.forget_graph()
    return model.module


def settings_digest(model: nn.Module) -> str | None:
    """A hash of a model's code, attributes and hooks, and of which weights are trained or tied.

    With its `state_dict()` that is all there is to it. It is None if that cannot be told.
    """
    described = []
    for layer in unwrapped(model).modules():
        stored = set(layer._buffers.keys()) - layer._non_persistent_buffers_set
        has_secrets = is_foreign(type(layer))  # fgnn's own private attributes decide nothing
        own = {
            key: x
            for key, x in attributes_of(layer).items()
            if key not in stored | {"inspector"} and (has_secrets or not key.startswith("_"))
        }
        described.append((type(layer), own, hooks_of(layer)))
    weights = [
        (name, x.requires_grad, *tensor_hooks(x)) for name, x in unwrapped(model).named_parameters()
    ]
    return digest([described, weights])
