"""The frame of the layered baselines."""

from collections.abc import Iterable
from itertools import pairwise

from torch import Tensor, nn

from fgnn.errors import check_integer
from fgnn.graph import Graph
from fgnn.limits import require_memory
from fgnn.models.base import GraphModel, rows
from fgnn.models.dropout import Dropout
from fgnn.models.layers import BYTES_PER_WEIGHT

MAX_LAYERS = 10_000


class Stack(GraphModel):
    """A sequence of graph layers, with an activation and dropout between them.

    Args:
        layers: Each is called as `layer(x, graph)`.
        activation: Applied after each layer but the last.
        dropout: Dropout after each activation.
        input_dropout: Dropout on the input features.
    """

    def __init__(
        self,
        layers: Iterable[nn.Module],
        activation: nn.Module,
        dropout: float,
        input_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.before = Dropout(input_dropout, "input_dropout")
        self.between = nn.Sequential(activation, Dropout(dropout))

    @property
    def reach(self) -> float | None:
        return len(self.layers)

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        first, *rest = self.layers
        x = first(self.before(graph.x), graph)
        for layer in rest:
            x = layer(self.between(x), graph)
        return rows(x, nodes)


def layer_widths(inputs: int, hidden: int, outputs: int, layers: int) -> list[tuple[int, int]]:
    """Check a stack's sizes, and return each layer's input and output width.

    Args:
        inputs: The first layer's input width.
        hidden: The width between layers.
        outputs: The last layer's output width.
        layers: The number of layers.
    """
    check_integer("hidden", hidden, 1)
    check_integer("layers", layers, 1, MAX_LAYERS)
    widths = list(pairwise([inputs, *[hidden] * (layers - 1), outputs]))
    what = f"A model with hidden={hidden} and layers={layers}"
    require_memory(BYTES_PER_WEIGHT * sum(a * b for a, b in widths), what, "a smaller model")
    return widths
