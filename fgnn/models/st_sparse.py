"""ST-SparseGCN (arXiv 2103.12256), reconstructed from its prose: see docs/results/st-sparse.md."""

import math
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from fgnn.errors import SettingError, check_choice, check_integer, check_number
from fgnn.graph import Graph
from fgnn.models.base import GraphModel, rows, straight_through
from fgnn.models.dropout import Dropout
from fgnn.models.layers import glorot_linear, propagate
from fgnn.shares import count_of

# The width of `soft_top_k`'s sigmoid, in standard deviations of a node's units.
SOFTNESS = 0.25


def top_k_mask(scores: Tensor, k: int) -> Tensor:
    """1 at the k largest entries of each row, and 0 elsewhere."""
    scores = scores.detach()
    if scores.is_cpu and scores.dtype in (torch.float32, torch.float64):
        # NumPy's vectorised selection is several times faster than topk, but cannot break ties.
        threshold = torch.from_numpy(np.partition(scores.numpy(), -k, axis=1)[:, -k, None])
        mask = torch.ge(scores, threshold, out=torch.empty_like(scores))
        if (mask.sum(1) == k).all():
            return mask
    return torch.zeros_like(scores).scatter_(1, scores.topk(k, sorted=False).indices, 1)


def soft_top_k(scores: Tensor, mask: Tensor) -> Tensor:
    """A differentiable relaxation of the top-k `mask`: a sigmoid around each row's k-th score."""
    last = scores.detach().masked_fill(mask == 0, torch.inf).amin(1, keepdim=True)
    spread = scores.detach().std(1, keepdim=True, correction=0).clamp(min=1e-12)
    return ((scores - last) / (SOFTNESS * spread)).sigmoid()


def _units_kept(alpha: float, hidden: int) -> int:
    check_number("alpha", alpha, 0, 1, above=True)
    if kept := count_of(alpha, hidden):
        return kept
    raise SettingError(
        f"alpha={alpha} keeps no unit of hidden={hidden}: "
        f"raise it to at least {math.ceil(1e6 / hidden) / 1e6}, or widen the model."
    )


class STSparseGCN(GraphModel):
    """Two wide graph layers S ← TopK(ÂSW + b), then a linear classifier.

    The temporal attention b_j = exp(−γu_j) damps the first layer's busy units. With c_j the nodes
    at which unit j is active, each training step sets u_j ← τu_j + (1 − τ)c_j/n.

    Without the division by n, b vanishes and training collapses. The input is not masked, as the
    paper's initial mask of zero would erase it. Weight decay would leave most units unused.

    Args:
        in_channels: The number of input features.
        out_channels: The number of classes.
        hidden: The width d_h.
        alpha: TopK keeps ⌊α·d_h⌋ units of each node.
        activation: `topk`, or `relu` for the same network without spatial sparsity.
        temporal: `scaling` multiplies the first layer's output by b. `selection` ranks its units by
            h⊙b, and passes the winners on unscaled. `none` has no temporal attention.
        gamma: The strength γ: by default 1 for `scaling` and 5 for `selection`.
        tau: The memory τ.
        dropout: Dropout after each graph layer.
    """

    # With weight decay, most units fall out of use.
    train_settings: ClassVar[dict[str, Any]] = {"patience": 50, "weight_decay": 0.0}

    usage: Tensor

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        hidden: int = 256,
        alpha: float = 0.1,
        activation: str = "topk",
        temporal: str = "selection",
        gamma: float | None = None,
        tau: float = 0.9,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        check_integer("hidden", hidden, 1)
        check_choice("activation", activation, ("topk", "relu"))
        check_choice("temporal", temporal, ("scaling", "selection", "none"))
        self.k = _units_kept(alpha, hidden) if activation == "topk" else None
        if temporal == "none":
            gamma = tau = 0
        elif gamma is None:
            gamma = 5.0 if temporal == "selection" else 1.0
        check_number("gamma", gamma)
        check_number("tau", tau, 0, 1, below=True)
        if activation == "relu" and temporal == "selection":
            raise SettingError(
                "activation=relu selects nothing: set `temporal` to none or scaling."
            )
        self.temporal, self.gamma, self.tau = temporal, gamma, tau
        self.first, self.second = glorot_linear(in_channels, hidden), glorot_linear(hidden, hidden)
        self.classify, self.dropout = glorot_linear(hidden, out_channels), Dropout(dropout)
        self.biases = nn.ParameterList(torch.zeros(x) for x in (hidden, hidden, out_channels))
        self.register_buffer("usage", torch.zeros(hidden))  # u
        self._active = torch.zeros(hidden)  # c/n in the latest training step

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        attention = (-self.gamma * self.usage).exp()
        h = propagate(graph, self.first(graph.x)) + self.biases[0]
        ranked = h if self.relaxed else h.detach()
        mask = self._mask(ranked * attention if self.temporal == "selection" else ranked)
        if self.training:
            self._active = mask.mean(0)
            self.usage.lerp_(self._active, 1 - self.tau)
        s = self.dropout(h * (mask * attention if self.temporal == "scaling" else mask))
        h = self.second(rows(propagate(graph, s), nodes)) + self.biases[1]
        out: Tensor = self.classify(self.dropout(h * self._mask(h))) + self.biases[2]
        return out

    def unused_settings(self) -> list[str]:
        return ["alpha"] * (self.k is None) + ["gamma", "tau"] * (self.temporal == "none")

    def diagnostics(self) -> dict[str, Tensor]:
        """The first layer's share of active entries, and of units that are active at any node."""
        return {"active_share": self._active.mean(), "used_share": self._active.sign().mean()}

    def _mask(self, scores: Tensor) -> Tensor:
        if self.k is None:
            return (scores > 0).to(scores.dtype)
        mask = top_k_mask(scores, self.k)
        return straight_through(mask, soft_top_k(scores, mask)) if self.relaxed else mask
