"""The exact meta-gradient of a linear surrogate, without an n×n array.

The surrogate is Z = Â²XW₁W₂. Let S select the t training rows, and P = SÂ²X. Training sees the
graph only through P, and W₁ keeps the form W₁⁰ + PᵀC, so it can run on K = PPᵀ. With U = XW₁W₂,
G = ∂L/∂Z and M = (∂L/∂P)Xᵀ,

    ∂L/∂Â = G(ÂU)ᵀ + (ÂG)Uᵀ + SᵀMÂ + ÂSᵀM.

Let E be that plus its transpose, d the degrees of A + I, and c_i = −Σ_j Â_ij E_ij / (2d_i). Then
the derivative for the undirected pair (i, j) is g_ij = E_ij / √(d_i d_j) + c_i + c_j.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from fgnn import kernels
from fgnn.attacks.modification.meta.hops import DenseHops, SparseHops, times
from fgnn.attacks.modification.meta.scale import halved
from fgnn.errors import DivergedError
from fgnn.graph import Graph
from fgnn.models.layers import multiply

LEARNING_RATE, MOMENTUM = 0.1, 0.9
DIVERGED_LOSS_RATIO = 10
HALVINGS = 10


@dataclass(frozen=True)
class MetaGradient:
    """The meta-gradient of all pairs, in factors: g = left·rightᵀ + QNᵀ + NQᵀ.

    Q and N are [nodes, 2t], for t training nodes. On the CPU, Q is sparse.
    """

    left: Tensor
    right: Tensor
    q: sp.csr_array | Tensor
    n: Tensor

    def tiles(self, size: int) -> Iterator[tuple[int, int, Tensor]]:
        """The first row, the first column and the values of each tile on or above the diagonal."""
        starts = range(0, len(self.n), size)
        q = {at: self.q[at : at + size] for at in starts}
        n = {at: self.n[at : at + size].t().contiguous() for at in starts}
        for i in starts:
            for j in starts[i // size :]:
                tile = times(q[i], n[j]).addmm_(
                    self.left[i : i + size], self.right[j : j + size].t()
                )
                yield i, j, tile.add_(times(q[j], n[i]).t())


def meta_gradient(
    graph: Graph,
    train: Tensor,
    labels: Tensor,
    start: tuple[Tensor, Tensor],
    steps: int,
    attack_loss: Callable[[Tensor], Tensor],
) -> MetaGradient:
    """Differentiate the attacker's loss through the surrogate's training, for every node pair.

    Where that training diverges, it is repeated on features of half the size.

    Args:
        graph: The graph with the flips so far.
        train: The training nodes.
        labels: Their labels.
        start: The surrogate's first weights W₁ and W₂.
        steps: The number of training steps.
        attack_loss: Maps the trained surrogate's logits Z, [nodes, classes], to the loss.
    """
    for _ in range(HALVINGS):
        with suppress(DivergedError):
            return _meta_gradient(graph, train, labels, start, steps, attack_loss)
        graph = graph.with_features(halved(graph.x))
    return _meta_gradient(graph, train, labels, start, steps, attack_loss)


def _meta_gradient(
    graph: Graph,
    train: Tensor,
    labels: Tensor,
    start: tuple[Tensor, Tensor],
    steps: int,
    attack_loss: Callable[[Tensor], Tensor],
) -> MetaGradient:
    hops = SparseHops(graph, train) if train.is_cpu else DenseHops(graph, train)
    p = hops.p

    with torch.enable_grad():
        hidden, coefficients, w2 = _train(p @ p.t(), p @ start[0], start[1], labels, steps)
        _check_trained(start[1].t() @ hidden[0], w2.t() @ hidden[-1], labels)
        w1 = start[0] + (coefficients[-1] @ p).t()
        u = multiply(graph.x, w1 @ w2)
        a_u = kernels.aggregate(graph.normalised, u)
        z = kernels.aggregate(graph.normalised, a_u)
        g, a_g, grad_w1, *grad_hidden = torch.autograd.grad(attack_loss(z), [z, a_u, w1, *hidden])

    with torch.no_grad():
        # Each step's hidden layer is PW₁⁰ + KC.
        grad_k = torch.cat(grad_hidden).t() @ torch.cat(coefficients[:-1])
        grad_p = p.t() @ (grad_k + grad_k.t())  # transposed
        grad_p.addmm_(grad_w1, coefficients[-1]).addmm_(start[0], torch.stack(grad_hidden).sum(0))
        m = times(hops.x, grad_p)  # Mᵀ
        a_m = hops.propagate(m)  # ÂMᵀ

        # Σ_j Â_ij E_ij, term by term.
        first, second = torch.cat([g, a_g], 1), torch.cat([a_u, u], 1)
        along = (first * hops.propagate(second) + second * hops.propagate(first)).sum(1)
        along += hops.along(m, a_m)

        r = graph.inverse_root_degrees
        c, ones = -0.5 * along[:, None] * r**2, torch.ones_like(r)
        return MetaGradient(
            left=torch.cat([r * first, r * second, c, ones], 1),
            right=torch.cat([r * second, r * first, ones, c], 1),
            q=hops.scaled(r),
            n=torch.cat([a_m, m], 1).mul_(r),
        )


def _train(
    k: Tensor, first_hidden: Tensor, w2: Tensor, labels: Tensor, steps: int
) -> tuple[list[Tensor], list[Tensor], Tensor]:
    """Gradient descent with momentum on the mean cross-entropy.

    Returns the hidden layer PW₁ before each step, C before each step and after the last, and W₂.
    The first two are transposed, [width, t], since PyTorch is slow on short rows.
    """
    targets, rate = one_hot(labels, w2.shape[1]).t().to(k), LEARNING_RATE / len(labels)
    targets, first_hidden = targets.contiguous(), first_hidden.t().contiguous()
    c = torch.zeros_like(first_hidden, requires_grad=True)
    velocity_c, velocity_w2 = torch.zeros_like(c), torch.zeros_like(w2)
    hidden, coefficients = [], [c]
    for _ in range(steps):
        h = torch.addmm(first_hidden, c, k)
        error = (w2.t() @ h).softmax(0) - targets
        velocity_c = torch.addmm(velocity_c, w2, error, beta=MOMENTUM)
        velocity_w2 = torch.addmm(velocity_w2, h, error.t(), beta=MOMENTUM)
        c, w2 = c.sub(velocity_c, alpha=rate), w2.sub(velocity_w2, alpha=rate)
        hidden.append(h)
        coefficients.append(c)
    return hidden, coefficients, w2


def _check_trained(first: Tensor, last: Tensor, labels: Tensor) -> None:
    """Refuse a surrogate whose loss blew up, as its flips would be no better than noise.

    `first` and `last` are its logits [classes, t] at the two ends of its training.
    """
    before, after = (cross_entropy(z.detach().t(), labels) for z in (first, last))
    if not after <= DIVERGED_LOSS_RATIO * before:
        raise DivergedError("Metattack's surrogate diverges.")
