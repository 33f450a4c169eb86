"""Graph diffusion by personalised PageRank (Gasteiger et al., 2019, arXiv 1911.05485)."""

import math
from functools import partial
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.utils.checkpoint import checkpoint

from fgnn import kernels
from fgnn.graph import Graph, SparseMatrix
from fgnn.graph.clip import clip

ROWS_AT_ONCE = 32  # so that a small graph's iteration stays in the processor's cache
NEGLIGIBLE = 1e-6  # an entry of Â, as an attack's candidates have them

_known: WeakKeyDictionary[SparseMatrix, dict[tuple[float, int], tuple[Tensor, Tensor]]]
_known = WeakKeyDictionary()


def mean(graph: Graph, x: Tensor, alpha: float) -> Tensor:
    """Σ_j S_ij x_j / Σ_j S_ij, for the whole S = α(I − (1 − α)Â)⁻¹ and x [nodes, width]."""
    matrix = graph.normalised
    damped = matrix.with_values((1 - alpha) * matrix.values)
    sums = kernels.pagerank(damped, pad(x, (0, 1), value=1), _momenta(matrix, alpha))
    return sums[:, :-1] / sums[:, -1:]


def nearest(graph: Graph, alpha: float, count: int) -> tuple[Tensor, Tensor]:
    """The columns and the values of the `count` largest entries in each row of S: [nodes, count].

    They are kept with the graph, unless under attack. Memory is linear in the graph, and time
    grows with nodes × edges.
    """
    if graph.adjacency.values.requires_grad:
        return _largest(graph.normalised, alpha, count)
    known = _known.setdefault(graph.adjacency, {})
    if (alpha, count) not in known:
        with torch.inference_mode(False):
            matrix = graph.normalised
            known[alpha, count] = _largest(matrix.keep(matrix.values > NEGLIGIBLE), alpha, count)
    return known[alpha, count]


def _largest(matrix: SparseMatrix, alpha: float, count: int) -> tuple[Tensor, Tensor]:
    nodes, momenta = matrix.shape[0], _momenta(matrix, alpha)
    pattern, order = matrix.pattern.transposed  # a row of S is a column of its transpose

    def block(values: Tensor, first: int) -> tuple[Tensor, Tensor]:
        starts = values.new_zeros(nodes, ROWS_AT_ONCE)
        starts.diagonal(-first).fill_(alpha)
        rows = kernels.pagerank(SparseMatrix(pattern, values), starts, momenta)
        columns = kernels.largest_places(rows.detach(), count)
        return columns, rows.t().gather(1, columns)

    values = (1 - alpha) * matrix.values.index_select(0, order)
    # Without a checkpoint, autograd would keep all of S.
    solve = partial(checkpoint, block, use_reentrant=False) if values.requires_grad else block
    # A list of small results would pin the large freed blocks between them in the heap.
    shape = nodes + ROWS_AT_ONCE, min(count, nodes)
    columns, entries = order.new_empty(shape), values.new_empty(shape)
    for first in range(0, nodes, ROWS_AT_ONCE):
        place = slice(first, first + ROWS_AT_ONCE)
        columns[place], entries[place] = solve(values, first)
    return columns[:nodes], clip(entries[:nodes], low=0)


def _momenta(matrix: SparseMatrix, alpha: float) -> Tensor:
    """The ω of each step, until the error is the root of the precision.

    They are Chebyshev's, which need a real spectrum. So a directed graph gets plain steps.
    """
    values, radius = matrix.values.detach(), 1 - alpha
    error, (pattern, order) = math.sqrt(torch.finfo(values.dtype).eps), matrix.pattern.transposed
    if not (pattern.col.equal(matrix.pattern.col) and values.allclose(values[order])):
        return values.new_ones(math.ceil(math.log(error, radius)))
    momenta = [2.0]
    for _ in range(math.ceil(math.log(error, radius / (1 + math.sqrt(1 - radius**2))))):
        momenta.append(1 / (1 - radius**2 * momenta[-1] / 4))
    return values.new_tensor(momenta[1:])
