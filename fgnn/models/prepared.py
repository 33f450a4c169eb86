"""A model together with its owner's preparation of the graph."""

from collections import Counter
from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor, nn

from fgnn.errors import FgnnError, SettingError
from fgnn.foreign import digest, overrides, seeded
from fgnn.graph import Graph, Graphs
from fgnn.graph.attributes import moved
from fgnn.graph.fields import Fields, fields_of, graph_of
from fgnn.graph.fingerprint import graph_tensors
from fgnn.models.base import GraphModel, Wrapper, has_loss_hook, logits_on, loss_of, rows
from fgnn.models.calling import as_data
from fgnn.models.pooled import edge_features, graphs_of

Transform = Callable[[Any], Any]  # from a PyG `Data` to another
KEPT_GRAPHS = 4
_NUMBERS = "fgnn_node_number"  # a transform that renumbers the nodes moves this field too


class Preparation:
    """A user's `transform`, as a function from a graph to the fields that their model gets.

    It runs on the CPU, with fixed draws. Its results for the most used graphs are kept by their
    content, and all copies of a model share them, so a training prepares its graph once. Of
    `Graphs`, it gets each graph by itself.
    """

    def __init__(self, transform: Transform) -> None:
        if not callable(transform) or isinstance(transform, type):
            raise SettingError(
                f"transform={transform!r} is not allowed: give a function from a Data to a Data, "
                "such as T.SIGN(2). T.Compose joins several."
            )
        self.transform = transform
        self._known: dict[str | None, Fields] = {}
        self._uses: Counter[str | None] = Counter()

    def __call__(self, graph: Graph) -> Fields:
        if isinstance(graph, Graphs):
            return self._run_on_each(graph)
        if graph.adjacency.values.requires_grad or graph.dense_x.requires_grad:
            return self._run(graph)
        labels = graph.attributes and graph.attributes.nodes
        key = digest([graph_tensors(graph), labels, str(graph.device)])
        if key not in self._known:
            if len(self._known) == KEPT_GRAPHS:
                rarest = min(self._known, key=self._uses.__getitem__)
                del self._known[rarest], self._uses[rarest]
            with torch.no_grad():
                self._known[key] = self._run(graph)
        self._uses[key] += 1
        return self._known[key]

    def _run(self, graph: Graph) -> Fields:
        given = moved(fields_of(graph), torch.device("cpu"))
        given[_NUMBERS] = torch.arange(graph.num_nodes)
        with seeded(0):
            data = self._transformed(given, graph.num_nodes)
        fields: Fields = moved(dict(data.to_dict()), graph.device)
        _check_nodes_kept(given, fields)
        fields.pop(_NUMBERS, None)
        return fields

    def _run_on_each(self, graphs: Graphs) -> Fields:
        from torch_geometric.data import Batch

        on_host, made = graphs.countable().to(torch.device("cpu")), []
        with seeded(0):
            for given, nodes in zip(on_host.each_fields(), on_host.sizes.tolist(), strict=True):
                torch.default_generator.manual_seed(0)  # whatever its place in the batch
                made.append(self._transformed(given, nodes))
        fields = {"x": None, "num_graphs": len(made)} | Batch.from_data_list(made).to_dict()
        return cast(Fields, moved(fields, graphs.device))

    def _transformed(self, given: Fields, nodes: int) -> Any:
        try:
            data = self.transform(as_data(given))
        except (FgnnError, MemoryError):
            raise
        except Exception as error:
            edges = given["edge_index"].shape[1] if "edge_index" in given else 0
            raise SettingError(
                f"`transform` fails on a graph of {nodes:,} nodes and {edges:,} edges: "
                f"{type(error).__name__}: {error}. It gets a Data, clean or attacked, and must "
                "return one."
            ) from error
        lacks_x = "x" in given and not isinstance(getattr(data, "x", None), Tensor)
        if lacks_x or not hasattr(data, "to_dict"):
            raise SettingError(
                f"`transform` returns a {type(data).__name__}: return a Data with x."
            )
        return data

    def __deepcopy__(self, memo: object) -> "Preparation":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Preparation, (self.transform,)


def _check_nodes_kept(given: Fields, made: Fields) -> None:
    """The output is scored against the labels and the split from before the transform."""
    count = len(given[_NUMBERS])
    if len(made["x"]) < count:
        raise SettingError(
            f"`transform` leaves {len(made['x']):,} of {count:,} nodes. It must keep them "
            "all, in their order. Select the nodes beforehand."
        )
    for name in {_NUMBERS, "test_mask"} & given.keys() & made.keys():
        before, after = given[name], made[name]
        if isinstance(before, Tensor) and before.ne(after[: len(before)].cpu()).any():
            raise SettingError(
                "`transform` changes the order of the nodes, or the test nodes. It must keep "
                "both. Order and split the nodes beforehand."
            )


class Prepared(Wrapper):
    """A `model` that gets each graph after the `preparation`. Nodes that it adds get no score."""

    has_foreign_code = True

    def __init__(self, model: nn.Module, preparation: Preparation) -> None:
        super().__init__()
        self.model, self.preparation, self.training = model, preparation, model.training

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        logits = logits_on(self.model, self.preparation(graph))
        return rows(logits[: graph.num_items], nodes).to(graph.x.dtype)

    def loss(self, graph: Graph, nodes: Tensor, labels: Tensor) -> Tensor:
        if has_loss_hook(self.model) and overrides(self.model, GraphModel, "loss"):
            fields = self.preparation(graph)
            given = graphs_of(**fields) if isinstance(graph, Graphs) else graph_of(fields)
            return loss_of(self.model, given, nodes, labels)
        return super().loss(graph, nodes, labels)

    def unused_settings(self) -> list[str]:
        return self.model.unused_settings() if isinstance(self.model, GraphModel) else []

    def diagnostics(self) -> dict[str, Tensor]:
        return self.model.diagnostics() if isinstance(self.model, GraphModel) else {}


def is_same_transform(first: Transform | None, second: Transform | None) -> bool:
    """Whether they are one object, or have one known digest."""
    return first is second or (digest(first) or "unknown") == digest(second)


def prepared(model: nn.Module, preparation: Preparation | None) -> nn.Module:
    """`model` behind the `preparation`, if there is one."""
    return model if preparation is None else Prepared(model, preparation)


def unprepared(model: nn.Module) -> nn.Module:
    return model.model if isinstance(model, Prepared) else model


def input_width(graph: Graph, preparation: Preparation | None) -> int:
    """How many features a model gets for each node."""
    if isinstance(graph, Graphs):
        return _as_prepared(graph, preparation).num_features
    return graph.num_features if preparation is None else int(preparation(graph)["x"].shape[-1])


def edge_width(graphs: Graphs, preparation: Preparation | None) -> int:
    """How many features it gets for each edge."""
    return edge_features(_as_prepared(graphs, preparation)).shape[1]


def _as_prepared(graphs: Graphs, preparation: Preparation | None) -> Graphs:
    """The first that has edges."""
    first = graphs.take((graphs.edge_ptr.diff() > 0).long().argmax()[None])
    if preparation is None:
        return first
    edgeless: Fields = {"edge_index": first.edge_index[:, :0]}  # as it is with only adj_t
    return graphs_of(**edgeless | preparation(first))
