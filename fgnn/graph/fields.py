"""Between a `Graph` and the fields of a PyG `Data`, without loss and without importing PyG."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from fgnn.errors import SettingError
from fgnn.graph.attributes import Attributes, padded
from fgnn.graph.graph import Graph
from fgnn.graph.graphs import Graphs
from fgnn.graph.sparse import Pattern, SparseMatrix

Fields = dict[str, Any]  # as from `Data.to_dict()`


def fields_of(graph: Graph) -> Fields:
    """`graph` in the form of the user's data. The tensors are shared, and gradients pass through.

    It has `edge_weight` if the data has, or if the graph is weighted.
    """
    if isinstance(graph, Graphs):
        return graph.fields()
    own, nodes = graph.attributes or Attributes(), graph.num_nodes
    fields = own.others | {name: padded(x, nodes) for name, x in own.nodes.items()}
    fields["x"] = _in_own_dtype(graph.dense_x, fields.get("x"))
    if own.edge_index is None:
        fields |= {"edge_index": graph.edge_index, "edge_weight": graph.adjacency.values}
    else:
        fields |= own.on_edges(graph.adjacency)
    if own.layout is not None:
        fields["adj_t"] = _matrix(fields["edge_index"], fields["edge_weight"], nodes, own.layout)
    if "edge_index" not in own.names:
        del fields["edge_index"], fields["edge_weight"]
    elif not ("edge_weight" in own.names or graph.is_weighted):
        del fields["edge_weight"]
    return fields


def graph_of(fields: Fields, new_edges: Mapping[str, Any] | None = None) -> Graph:
    """The graph of a `Data`'s `fields`, in single precision. All else goes to its `attributes`.

    It is directed unless each edge is there in both directions, with one weight.

    Args:
        fields: `x`, and `edge_index` or `adj_t`, and any others.
        new_edges: For some of the edges' attributes, the value of an added edge.
    """
    rest = {name: x for name, x in fields.items() if x is not None and name != "num_nodes"}
    x, names = rest.pop("x"), tuple(x for x in ("edge_index", "edge_weight") if x in rest)
    edge_index, weights, layout = _pop_edges(rest)
    given = Graph.from_edges(x.float(), edge_index, weights)
    graph, merged = _simple(given)
    count, n = edge_index.shape[1], graph.num_nodes
    rows = {k: x for k, x in rest.items() if _is_dense(x) and x.dim()}
    rows = {k: x for k, x in rows.items() if x.dim() == 1 or "index" not in k}
    edges = {k: x for k, x in rows.items() if len(x) == count and (count != n or "edge" in k)}
    nodes = {k: x for k, x in rows.items() if len(x) == n and k not in edges}
    others = {k: x for k, x in rest.items() if k not in edges and k not in nodes}
    if x.dtype != torch.float32:
        nodes["x"] = x.to_dense()
    own = Attributes(nodes, others=others, names=names, layout=layout)
    weights = given.adjacency.values.new_ones(count) if weights is None else weights
    if edges or new_edges or weights.dtype != torch.float32 or len(graph.edge_index[0]) < count:
        order = Pattern.sort(edge_index[1].long(), edge_index[0].long(), (n, n))[1]
        edges = {name: x[order] for name, x in (edges | {"edge_weight": weights}).items()}
        own = replace(own, edge_index=given.edge_index, edges=edges, merged=merged)
        own = _with_new_edges(own, new_edges or {})
    return replace(graph, attributes=own)


def _pop_edges(fields: Fields) -> tuple[Tensor, Tensor | None, torch.layout | None]:
    """The edges, their weights and the layout of `adj_t`, which stays if it is another graph."""
    edge_index, weights = fields.pop("edge_index", None), fields.pop("edge_weight", None)
    weights = None if weights is None else weights.flatten()
    if not isinstance(matrix := fields.get("adj_t"), Tensor) or matrix.dim() != 2:
        if edge_index is None:
            raise SettingError(
                "data.adj_t must be [nodes, nodes], with one number for each edge. Give edge_index "
                "and edge_attr, and T.ToSparseTensor as `transform`."
            )
        return edge_index, weights, None
    entries = matrix.to_sparse_coo().coalesce()
    if edge_index is None:
        return entries.indices().flip(0), entries.values(), fields.pop("adj_t").layout
    values = torch.ones_like(edge_index[0]) if weights is None else weights
    listed = _matrix(edge_index, values.to(entries.dtype), len(matrix), torch.sparse_coo)
    is_same = listed.indices().equal(entries.indices()) and listed.values().equal(entries.values())
    return edge_index, weights, fields.pop("adj_t").layout if is_same else None


def _simple(given: Graph) -> tuple[Graph, Tensor]:
    """`given` without self-loops and repeats, and for each of its edges the weight of its pair."""
    n, pattern, values = given.num_nodes, given.adjacency.pattern, given.adjacency.values
    keys, places = (pattern.row * n + pattern.col).unique_consecutive(return_inverse=True)
    weights = values.new_zeros(len(keys)).scatter_reduce(0, places, values, "amax")
    matrix = SparseMatrix(Pattern(keys // n, keys % n, (n, n)), weights).keep(keys // n != keys % n)
    graph = Graph(given.x, matrix, directed=matrix.asymmetry() is not None)
    return graph, weights.detach()[places]


def _with_new_edges(own: Attributes, stated: Mapping[str, Any]) -> Attributes:
    """Where nothing is `stated`, a new edge is like the first real one, but for its weight."""
    assert own.edge_index is not None
    first = (own.edge_index[0] != own.edge_index[1]).nonzero()[:1, 0]
    values = {name: x[first].sum(0).to(x.dtype) for name, x in own.edges.items()}
    values["edge_weight"] = torch.ones_like(values["edge_weight"])
    for name, value in stated.items():
        if name not in values or (name == "edge_weight" and own.names == ("edge_index",)):
            raise SettingError(f"`new_edges` names {name}, which the data's edges do not have.")
        values[name] = stated_value(name, value, values[name])
    unstated = tuple(name for name in own.edge_features if name not in stated)
    return replace(own, new_edges=values, unstated=unstated, states_weight="edge_weight" in stated)


def stated_value(name: str, value: Any, like: Tensor) -> Tensor:
    """The user's `value` of an added edge, in the shape and dtype of a real edge's, `like`."""
    with suppress(TypeError, ValueError, RuntimeError):
        given = torch.as_tensor(value).detach().reshape_as(like)
        is_exact = like.is_floating_point() or given.to(like).to(given).equal(given)
        if is_exact and given.isfinite().all() and (name != "edge_weight" or given > 0):
            return given.to(like)
    raise SettingError(
        f"`new_edges` has {name}={value!r}: give one edge's finite value, of shape "
        f"{list(like.shape)} and {like.dtype}. A weight must be above 0."
    )


def _in_own_dtype(x: Tensor, own: Tensor | None) -> Tensor:
    """The user's very features, unless they have been changed or need a gradient."""
    if own is None:
        return x
    if not x.requires_grad and x.equal(own.to(x.dtype)):
        return own
    is_whole = not x.requires_grad and x.equal(x.round())
    return x.to(own.dtype) if own.is_floating_point() or is_whole else x


def _matrix(edge_index: Tensor, weights: Tensor, nodes: int, layout: torch.layout) -> Tensor:
    """[nodes, nodes], with a row for each target, as PyG's `adj_t` has."""
    shape = nodes, nodes
    matrix = torch.sparse_coo_tensor(edge_index.flip(0), weights, shape, check_invariants=False)
    matrix = matrix.coalesce()
    if layout == torch.sparse_coo:
        return matrix
    return matrix.to_dense() if layout == torch.strided else matrix.to_sparse(layout=layout)


def _is_dense(value: object) -> bool:
    return isinstance(value, Tensor) and value.layout == torch.strided
