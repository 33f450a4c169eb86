"""RGCN (Zhu et al., 2019): hidden states are Gaussians, and uncertain ones count for less."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import elu

from fgnn.errors import check_integer, check_number
from fgnn.graph import Features, Graph
from fgnn.models.base import GraphModel, rows
from fgnn.models.dropout import Dropout
from fgnn.models.layers import glorot_linear, propagate

EPSILON = 1e-8


class GaussianLayer(nn.Module):
    """Map the means and variances of hidden states: M ↦ ELU(MW_μ) and V ↦ ReLU(VW_σ)."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.mean, self.variance = (glorot_linear(in_channels, out_channels) for _ in range(2))

    def forward(self, mean: Features, variance: Features) -> tuple[Tensor, Tensor]:
        return elu(self.mean(mean)), self.variance(variance).relu()


def propagate_gaussians(graph: Graph, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
    """Return the means Â(M⊙G) and the variances D⁻¹(A + I)D⁻¹(V⊙G²), with attention G = exp(−V).

    Args:
        graph: Gives A, and the degrees D of A + I.
        mean: M, [nodes, width].
        variance: V, [nodes, width].
    """
    attention, r = (-variance).exp(), graph.inverse_root_degrees
    return propagate(graph, mean * attention), r * propagate(graph, r * variance * attention**2)


class RGCN(GraphModel):
    """The robust GCN of Zhu et al. (2019), whose two layers have Gaussian hidden states.

    A neighbour of high variance counts for less. Training samples the logits, and evaluation takes
    their means. DeepRobust's samples there too, and does not restore its best weights.

    Args:
        in_channels: The number of input features.
        out_channels: The number of classes.
        hidden: The width of the first layer.
        dropout: Dropout before each layer.
        penalty: In place of weight decay, the factor of two terms of the first layer: its squared
            weights, and the KL term Σ_nodes mean_units ½(M² + V − ln V).
    """

    # The penalty takes the place of weight decay.
    train_settings: ClassVar[dict[str, Any]] = {"weight_decay": 0.0}

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        hidden: int = 32,
        dropout: float = 0.6,
        penalty: float = 5e-4,
    ) -> None:
        super().__init__()
        check_integer("hidden", hidden, 1)
        check_number("penalty", penalty)
        self.first = GaussianLayer(in_channels, hidden)
        self.second = GaussianLayer(hidden, out_channels)
        self.dropout, self.penalty = Dropout(dropout), penalty

    @property
    def reach(self) -> float | None:
        return 2

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        x = self.dropout(graph.x)
        second = self.second(*map(self.dropout, propagate_gaussians(graph, *self.first(x, x))))
        mean, variance = (rows(each, nodes) for each in propagate_gaussians(graph, *second))
        if self.training:  # a low-rank graph has negative entries, and so may the variance
            mean = mean + torch.randn_like(mean) * (variance.relu() + EPSILON).sqrt()
        return mean

    def loss(self, graph: Graph, nodes: Tensor, labels: Tensor) -> Tensor:
        """The cross-entropy of `logits`, plus the penalty on the first layer in that same pass."""
        # A hook reads the layer's output, so that a subclass's `logits` is what gets trained.
        gaussians: list[tuple[Tensor, Tensor]] = []
        with self.first.register_forward_hook(lambda layer, x, out: gaussians.append(out)):
            error = super().loss(graph, nodes, labels)
        divergence = sum(_kl_divergence(*each) for each in gaussians[:1])
        norms = sum(weight.square().sum() for weight in self.first.parameters())
        return error + self.penalty * (divergence + norms)


def _kl_divergence(mean: Tensor, variance: Tensor) -> Tensor:
    """From N(0, 1), up to a constant: the mean over the units, summed over the nodes."""
    return 0.5 * (mean**2 + variance - (variance + EPSILON).log()).mean(1).sum()
