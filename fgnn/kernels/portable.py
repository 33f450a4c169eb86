"""The definition of each graph operation, in plain PyTorch, for any device.

Edge weights w ≥ 0 are the adjacency's values. Weight 1 is an ordinary edge, weight 0 is no edge,
and every result is continuous in between.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from fgnn.graph import Pattern, SparseMatrix
from fgnn.graph.clip import clip
from fgnn.graph.features import unpack_mask

# An edge of weight 0 may outscore the others by any amount. Only its own gradient sees the cap.
MAX_SCORE_EXCESS = 20.0
# GraphBel raises each squared entry of ΔX to this floor, which bounds s.
GRADIENT_FLOOR = 0.1
# Under the root of a distance, whose slope at 0 is infinite.
DISTANCE_SMOOTHING = 1e-12
SORTED_AT_ONCE = 2**23


def aggregate(matrix: SparseMatrix, x: Tensor) -> Tensor:
    """out_i = Σ_j m_ij x_j, for one head or several.

    Shapes: values [entries] with x [columns, width], or [entries, heads] with
    x [columns, heads, width].
    """
    messages = matrix.values.unsqueeze(-1) * x.index_select(0, matrix.pattern.col)
    return matrix.pattern.sum_rows(messages)


def convolve(
    adjacency: SparseMatrix,
    x: Tensor,
    product: Callable[[SparseMatrix, Tensor], Tensor] = aggregate,
) -> Tensor:
    """D^(-1/2) (A + I) D^(-1/2) X, with D the row sums of A + I, for an A without a diagonal.

    Shapes: x [nodes, width], and so is the result.
    """
    offsets = adjacency.pattern.indptr
    degrees = torch.segment_reduce(adjacency.values, "sum", offsets=offsets, unsafe=True) + 1
    scale = degrees.rsqrt().unsqueeze(1)
    scaled = scale * x
    return scale * (product(adjacency, scaled) + scaled)


def entry_dots(pattern: Pattern, x: Tensor) -> Tensor:
    """x_i · x_j for each entry (i, j): [entries]."""
    return (x.index_select(0, pattern.row) * x.index_select(0, pattern.col)).sum(1)


def masked_sums(mask: Tensor, weight: Tensor) -> Tensor:
    """MW, for the 0/1 matrix M that the bytes `mask` hold."""
    return unpack_mask(mask).to(weight.dtype) @ weight


def pagerank(
    matrix: SparseMatrix, x: Tensor, momenta: Tensor, aggregate: Callable[..., Tensor] = aggregate
) -> Tensor:
    """(I − M)⁻¹X by the steps Y' = ω(MY + X) + (1 − ω)Y_before, one for each ω in `momenta`."""
    before, state = torch.zeros_like(x), x
    for omega in momenta:
        before, state = state, before.lerp(aggregate(matrix, state) + x, omega)
    return state


def median_places(columns: Tensor, weights: Tensor, x: Tensor) -> Tensor:
    """[rows, width]: in each dimension, which of a row's entries of x is their weighted median.

    That is the smallest with at least half the weight at or below it. `columns` has the entries'
    rows in x [nodes, width]. It and `weights` are [rows, entries].
    """
    places, step = [], max(1, SORTED_AT_ONCE // (columns.shape[1] * x.shape[1]))
    for chosen, weight in zip(columns.split(step), weights.unsqueeze(2).split(step), strict=True):
        order = x[chosen].argsort(1)
        reached = weight.expand_as(order).gather(1, order).cumsum(1)
        rank = (reached < reached[:, -1:] / 2).sum(1, keepdim=True)
        places.append(order.gather(1, rank).squeeze(1))
    return torch.cat(places)


def soft_mean(columns: Tensor, weights: Tensor, x: Tensor, centres: Tensor, unit: Tensor) -> Tensor:
    """[rows, width]: the mean of a row's entries x_j, weighted by w_ij·exp(−‖x_j − c_i‖ / unit).

    The `centres` c are [rows, width], and the other shapes those of `median_places`.
    """
    entries = x[columns]
    distances = ((entries - centres.unsqueeze(1)).square().sum(2) + DISTANCE_SMOOTHING).sqrt()
    least = distances.detach().masked_fill(weights == 0, torch.inf).amin(1, keepdim=True)
    shares = weights * (clip(least - distances, high=0) / unit).exp()
    return (shares.unsqueeze(1) @ entries).squeeze(1) / shares.sum(1, keepdim=True)


def largest_places(x: Tensor, count: int) -> Tensor:
    """[width, count]: the rows of the largest entries in each column of x, in ascending order."""
    return x.t().topk(count, sorted=False).indices.sort().values


def softmax_shares(adjacency: SparseMatrix, scores: Tensor) -> Tensor:
    """exp(score_ij) / Σ_k w_ik exp(score_ik): the softmax per unit of weight. [edges, heads].

    In a row without weight the denominator is taken as 1.
    """
    pattern, weight = adjacency.pattern, adjacency.values.unsqueeze(1)
    live = scores.detach().masked_fill(weight == 0, -torch.inf)
    top = live.new_full((pattern.shape[0], live.shape[1]), -torch.inf)
    top.scatter_reduce_(0, pattern.row.unsqueeze(1).expand_as(live), live, "amax")
    shares = (scores - top.index_select(0, pattern.row)).clamp(max=MAX_SCORE_EXCESS).exp()
    total = pattern.sum_rows(weight * shares)
    return shares / total.masked_fill(total == 0, 1).index_select(0, pattern.row)


def faded_shares(adjacency: SparseMatrix, scores: Tensor) -> Tensor:
    """`softmax_shares` times min(1, Σ_k w_ik), so that a node's only edge can fade out.

    In a row without weight each share is 1, its limit as that edge alone appears.
    """
    pattern = adjacency.pattern
    degree = pattern.sum_rows(adjacency.values).index_select(0, pattern.row).unsqueeze(1)
    return torch.where(degree > 0, softmax_shares(adjacency, scores) * clip(degree, high=1), 1.0)


def diffuse(
    adjacency: SparseMatrix, x: Tensor, weight: Tensor, bias: Tensor, heads: int, gate: Tensor
) -> tuple[Tensor, Tensor]:
    """Return GRAND's vector field g·(ĀX − X), [nodes, width], and the attention Ā, [edges].

    Per head, a_ij = w_ij · faded share of q_i·k_j, and Ā is the mean over the heads.

    Args:
        adjacency: The edge weights, [nodes, nodes]. Row i holds the edges into node i.
        x: The state X, [nodes, width].
        weight: Maps x_i to its queries and then its keys, [2·heads·dim, width].
        bias: That map's bias, [2·heads·dim].
        heads: The number of attention heads.
        gate: The factor g, usually a tensor of no dimensions.
    """
    pattern = adjacency.pattern
    q, k = torch.addmm(bias, x, weight.t()).unflatten(1, (2, heads, -1)).unbind(1)
    scores = (q.index_select(0, pattern.row) * k.index_select(0, pattern.col)).sum(-1)
    attention = adjacency.values * faded_shares(adjacency, scores).mean(1)
    return gate * (aggregate(adjacency.with_values(attention), x) - x), attention


def beltrami(
    adjacency: SparseMatrix, x: Tensor, weight: Tensor, bias: Tensor, heads: int, gate: Tensor
) -> Tensor:
    """Return GraphBel's vector field, [nodes, width]: `diffuse`, and then `beltrami_flow`.

    Args:
        adjacency: The edge weights, [nodes, nodes]. Row i holds the edges into node i.
        x: The state X, [nodes, width].
        weight: Maps x_i to its queries and then its keys, [2·heads·dim, width].
        bias: That map's bias, [2·heads·dim].
        heads: The number of attention heads.
        gate: The factor g, usually a tensor of no dimensions.
    """
    delta, attention = diffuse(adjacency, x, weight, bias, heads, x.new_ones(()))
    return beltrami_flow(adjacency, x, delta, attention, gate)


def beltrami_flow(
    adjacency: SparseMatrix,
    x: Tensor,
    delta: Tensor,
    attention: Tensor,
    gate: Tensor,
    aggregate: Callable[[SparseMatrix, Tensor], Tensor] = aggregate,
) -> Tensor:
    """Return g·Σ_j Ā_ij B_ij (x_j − x_i), [nodes, width].

    B_ij is the faded share of s_i (s_i + s_j), where s_i = (Σ_d max(ΔX_id², 0.1))^(−1/2).

    Args:
        adjacency: The edge weights w, [nodes, nodes].
        x: The state X, [nodes, width].
        delta: ΔX = ĀX − X, [nodes, width].
        attention: Ā, [edges].
        gate: The factor g.
        aggregate: A backend without a kernel for the whole flow passes its own.
    """
    pattern = adjacency.pattern
    s = delta.square().clamp(min=GRADIENT_FLOOR).sum(1, keepdim=True).rsqrt()
    s_i, s_j = s.index_select(0, pattern.row), s.index_select(0, pattern.col)
    flow = gate * attention * faded_shares(adjacency, s_i * (s_i + s_j)).squeeze(1)
    return aggregate(adjacency.with_values(flow), x) - pattern.sum_rows(flow).unsqueeze(1) * x


def robust_step(
    edges: SparseMatrix,
    scale: Tensor,
    x: Tensor,
    anchor: Tensor,
    smoothing: float,
    cutoff: float,
    pull: float,
    is_exact: bool = True,
    multiply: Callable[[SparseMatrix, Tensor], Tensor] = aggregate,
    dots: Callable[[Pattern, Tensor], Tensor] = entry_dots,
) -> Tensor:
    """One step of RUNG's aggregation, [nodes, width], with s the `scale` [nodes]:

        W_ij = A_ij · max(0, 1/(2√(‖s_i x_i − s_j x_j‖² + smoothing)) − cutoff)
        x_i ← (s_i Σ_j W_ij s_j x_j + pull·anchor_i) / (s_i² Σ_j W_ij + pull)

    Unless it `is_exact`, no gradient passes through the distances.
    """
    pattern, scale = edges.pattern, scale.unsqueeze(1)
    scaled = scale * x
    with torch.set_grad_enabled(torch.is_grad_enabled() and is_exact):
        lengths = scaled.square().sum(1)
        squares = lengths.index_select(0, pattern.row) + lengths.index_select(0, pattern.col)
        squares = squares.sub(dots(pattern, scaled), alpha=2).relu()
        trust = (0.5 * (squares + smoothing).rsqrt() - cutoff).relu()
    weights = trust * edges.values
    neighbours = scale * multiply(edges.with_values(weights), scaled)
    total = pattern.sum_rows(weights).unsqueeze(1) * scale.square()
    return neighbours.add(anchor, alpha=pull) / (total + pull)
