"""SIGN (Frasca et al., 2020): one linear map for each power of the adjacency."""

import torch
from torch import Tensor, nn

from fgnn.errors import check_integer
from fgnn.graph import Graph
from fgnn.models.base import GraphModel, rows
from fgnn.models.dropout import Dropout
from fgnn.models.layers import Linear, propagate, uniform


class SIGN(GraphModel):
    """The scalable inception network (Frasca et al., 2020, arXiv 2004.11198).

        logits = ReLU([XΘ₀, ÂXΘ₁, …, Â^r XΘ_r] + b) Ω + c,  with Â = D^(-1/2) (A + I) D^(-1/2)

    The authors compute each Â^k X once, before training. Here it is Â^k (XΘ_k) in each pass, which
    is the same number, keeps sparse features sparse, and follows the graph when that is attacked.

    Args:
        in_channels: The number of input features.
        out_channels: The number of classes.
        hidden: The width of each Θ.
        hops: The highest power r.
        dropout: Dropout on the hidden layer.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        hidden: int = 32,
        hops: int = 3,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        check_integer("hidden", hidden, 1)
        check_integer("hops", hops, 1, 100)
        self.hops, width = hops, (hops + 1) * hidden
        self.theta = Linear(in_channels, width, bias=False)
        self.bias = uniform(in_channels**-0.5, width)
        self.classify = nn.Sequential(nn.ReLU(), Dropout(dropout), Linear(width, out_channels))

    @property
    def reach(self) -> float | None:
        return self.hops

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        branches = []
        for power, x in enumerate(self.theta(graph.x).chunk(self.hops + 1, dim=1)):
            for _ in range(power):
                x = propagate(graph, x)
            branches.append(rows(x, nodes))
        out: Tensor = self.classify(torch.cat(branches, dim=1) + self.bias)
        return out
