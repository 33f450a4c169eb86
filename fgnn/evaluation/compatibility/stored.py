"""Find, by a model's behaviour, a graph that it reads from elsewhere than its arguments' edges.

No attack reaches such a graph, so the model would seem more robust than it is. A model that derives
all from its arguments answers alike when the nodes are renumbered. Random draws, ties, the signs of
eigenvectors and parameters for each node break that too, so two more trials tell them apart.
"""

import math
import re
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from fgnn.errors import NotApplicableError
from fgnn.evaluation.compatibility.naming import name_of, undefended
from fgnn.evaluation.compatibility.reach import check_forgets
from fgnn.evaluation.scenario import Scenario
from fgnn.foreign import attributes_of, copy_of, digest
from fgnn.graph import Graph
from fgnn.graph.attributes import LABELS
from fgnn.models import probes
from fgnn.models.adapter import Adapter
from fgnn.models.base import device_of, has_foreign_parts
from fgnn.tasks.auc import roc_auc

ROUNDS = 6  # of the trial of influence
POWER_STEPS = 100  # towards the largest eigenvalue
CERTAIN = 5  # standard deviations
NOTICEABLE = 1e-3  # of the output's norm; less may be the rounding of a deep model
# What PyG's transforms derive from the graph.
_DERIVED = re.compile(r"x\d+|random_walk_pe|laplacian_eigenvector_pe|pestat_\w+")
_REMEDY = (
    "Let its forward derive everything from its arguments, or give the code that prepares the "
    "graph as `transform`."
)


def review(model: nn.Module, job: Scenario) -> list[str]:
    """Refuse a user's model that reads a stored graph. Return the notes on any other."""
    if not has_foreign_parts(module := undefended(model)):
        return []
    return _review(
        Adapter(copy_of(module)), job.dataset.graph.to(device_of(module)), name_of(model)
    )


def has_node_parameters(model: nn.Module, graph: Graph) -> bool:
    """Whether a user's `model` learns something for each node of `graph`, by the node's row."""
    module, nodes = undefended(model), graph.num_nodes
    shapes = [x.shape for x in module.parameters() if not is_lazy(x)]
    if not (has_foreign_parts(module) and any(nodes in x for x in shapes)):
        return False
    spare, graph = Adapter(copy_of(module)), graph.to(device_of(module))
    expected, order = probes.trial_output(spare, graph), probes.node_order(graph, 0)
    if not probes.is_same(probes.trial_output(spare, graph, seed=1), expected):
        return nodes != graph.num_features  # it is random, so only the shapes can tell
    return not probes.is_same(probes.trial_output(spare, graph.subgraph(order)), expected[order])


def _review(model: nn.Module, graph: Graph, name: str) -> list[str]:
    """The `model` is in an adapter that nothing else uses, and `graph` is the clean one."""
    expected, order = probes.trial_output(model, graph), probes.node_order(graph, 0)
    notes = _review_attributes(model, graph, name)
    is_random = not probes.is_same(probes.trial_output(model, graph, seed=1), expected)
    renumbered = probes.trial_output(model, graph.subgraph(order))
    if probes.is_same(renumbered, expected[order]):
        check_forgets(model, graph, name)
        return notes
    fixed, learned = _fixed_tensors(model, graph), _parameters(model)
    per_node = {k for k, x in fixed.items() if k in learned and graph.num_nodes in x.shape}
    stored = [k for k, x in fixed.items() if k not in per_node and _fits_graph(x, graph)]
    if stored or _follows_clean_edges(model, graph):
        raise NotApplicableError(
            f"{name} holds a graph of its own{_place_of(model, stored)}, or something made from "
            f"it, which no attack reaches. So it would seem more robust than it is. {_REMEDY} "
            "Other values for each node belong in the data, and learned ones need requires_grad."
        )
    if per_node:
        notes.append(
            f"{name} has parameters for each node. They keep what training has taught them of the "
            "graph, which no later attack reaches."
        )
    elif not is_random and (renumbered - expected[order]).norm() > NOTICEABLE * expected.norm():
        notes.append(
            f"The answers of {name} depend on the order of the nodes or edges, as with ties or the "
            "signs of eigenvectors. fgnn sorts the edges by target, and then by source."
        )
    return notes


def is_normalised(edge_index: Tensor, weights: Tensor) -> bool:
    """Whether `weights` [edges] are those of D^(-1/2) A D^(-1/2), D^(-1) A or A D^(-1).

    A may be weighted itself. All three then have the spectral radius 1.
    """
    if not weights.is_floating_point() or not 0 < weights.numel() == len(weights):
        return False
    (source, target), values = edge_index, weights.detach().flatten().double()
    if values.min() < 0 or values.max() > 1 + 1e-4 or values.min() == 1:
        return False
    zeros = values.new_zeros(int(edge_index.max()) + 1)
    counts = zeros.index_add(0, target, torch.ones_like(values))
    scaled = (counts[source] * counts[target]).rsqrt().nan_to_num(0, 0)
    sums = (zeros.index_add(0, x, values)[x] for x in (source, target))
    if any(bool(((x - 1).abs() < 1e-4).all()) for x in sums) or values.allclose(scaled, rtol=1e-4):
        return True
    vector = counts.sqrt()
    for _ in range(POWER_STEPS):
        vector = zeros.index_add(0, target, values * (vector / vector.norm())[source])
    return bool((vector.norm() - 1).abs() < 0.01)


def _review_attributes(model: nn.Module, graph: Graph, name: str) -> list[str]:
    """The data itself may hold what was made from the clean graph."""
    if (own := graph.attributes) is None:
        return []
    tensors = own.nodes | {k: x for k, x in own.others.items() if _holds_graph(x, graph)}
    names = [k for k in tensors if k not in (*LABELS, "x")]
    if not (used := [k for k in names if probes.reads(model, graph, own.without(k))]):
        return []
    square = graph.num_nodes, graph.num_nodes
    derived = [
        k for k in used if k in own.others or _DERIVED.fullmatch(k) or tensors[k].shape == square
    ]
    if derived or not probes.tells_apart(model, graph, probes.rewired(graph)):
        raise NotApplicableError(
            f"{name} knows the graph through data.{(derived or used)[0]}, which no attack reaches. "
            "Give the plain graph, and the code that derives this from it as `transform`. If it "
            "is not derived, make it part of data.x."
        )
    return [
        f"{name} reads data.{', data.'.join(used)}, which no attack changes. If that is derived "
        "from the graph, derive it in `transform`."
    ]


class _Reading(TorchDispatchMode):
    """Gathers the tensors that operations read, and that no earlier one has made."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.found: dict[int, Tensor] = {}
        self._made = WeakIdKeyDictionary()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        inputs = (x for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor))
        self.found |= {id(x): x for x in inputs if x not in self._made}
        output = func(*args, **(kwargs or {}))
        for x in tree_leaves(output):
            if isinstance(x, Tensor):
                self._made[x] = True
        return output


def _fixed_tensors(model: nn.Module, graph: Graph) -> dict[str | None, Tensor]:
    """By their digests, what `model` reads alike under two numberings and two seeds."""
    read = []
    for seed in (1, 2):
        renumbered = graph.subgraph(probes.node_order(graph, seed))
        with _Reading() as reading:
            probes.trial_output(model, renumbered, seed)
        read.append({digest(x): x for x in reading.found.values()})
    return {key: x for key, x in read[0].items() if key in read[1]}


def _parameters(model: nn.Module) -> set[str | None]:
    """The digests of what is learned. A frozen parameter may be a buffer in disguise."""
    statistics = (
        x for k, x in model.named_buffers() if k.endswith(("running_mean", "running_var"))
    )
    return set(map(digest, [*(x for x in model.parameters() if x.requires_grad), *statistics]))


def _fits_graph(x: Tensor, graph: Graph) -> bool:
    """Whether `x` has a value for each node or edge, or lists edges. A mere count does not."""
    n, edges = graph.num_nodes, graph.whole.edge_index.shape[1]
    if x.layout != torch.strided:
        return n in x.shape
    is_list = x.dtype in (torch.int32, torch.int64) and x.numel() >= n and bool(x.max() < n)
    fits = is_list or bool({n, edges, edges + n, graph.pairs.shape[1]} & set(x.shape))
    return fits and not bool((x.flatten()[1:] >= x.flatten()[:-1]).all())


def _holds_graph(value: object, graph: Graph) -> bool:
    return any(isinstance(x, Tensor) and _fits_graph(x, graph) for x in tree_leaves(value))


def _follows_clean_edges(model: nn.Module, graph: Graph) -> bool:
    """Whether, on renumbered nodes, changed features still act along the old numbers' edges.

    This finds a graph that is no tensor, such as SciPy's matrix or a dictionary of neighbours.
    """
    n, (source, target), total = graph.num_nodes, graph.edge_index, 0.0
    for seed in range(ROUNDS):
        given, order = (
            graph.subgraph(probes.node_order(graph, 3 + seed)),
            probes.node_order(graph, 3 + ROUNDS + seed),
        )
        changed = order[: max(1, min(n // 4, n * n // (3 * len(source) + 1)))]
        donors = torch.arange(n, device=graph.device).index_put((changed,), order[-len(changed) :])
        before, after = (probes.trial_output(model, x) for x in (given, _with_rows(given, donors)))
        is_changed = torch.isin(torch.arange(n, device=graph.device), changed)
        is_near = torch.zeros_like(is_changed).index_fill(0, target[is_changed[source]], True)
        moved, is_near = (after - before).norm(dim=1)[~is_changed], is_near[~is_changed]
        if 0 < (near := int(is_near.sum())) < len(is_near):  # Mann and Whitney's test
            auc = float(roc_auc(torch.stack([torch.zeros_like(moved), moved], 1), is_near))
            total += (auc - 0.5) * math.sqrt(12 * near * (len(moved) - near) / (len(moved) + 1))
    return total > CERTAIN * math.sqrt(ROUNDS)


def _with_rows(graph: Graph, donors: Tensor) -> Graph:
    """The same edges, between nodes that have the features of their `donors` [nodes]."""
    own = graph.attributes
    own = own and replace(own, nodes={name: x[donors] for name, x in own.nodes.items()})
    return replace(graph, x=graph.dense_x[donors], attributes=own)


def _place_of(model: nn.Module, digests: list[str | None]) -> str:
    """For the message, the attribute that has one of these `digests`, if any has."""
    held = (item for layer in model.modules() for item in attributes_of(layer).items())
    return next((f" in {k}" for k, x in held if isinstance(x, Tensor) and digest(x) in digests), "")
