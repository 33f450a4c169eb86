"""An MLP that learns from a GCN, and so gains from the graph without reading an edge."""

from torch import nn

from fgnn.errors import check_integer
from fgnn.models.dropout import Dropout
from fgnn.models.gcn import GCN
from fgnn.models.mlp import MLP


class Taught(nn.Module):
    """A model whose teacher labels the rest of the training graph before it is trained."""

    def new_teacher(self) -> nn.Module:
        raise NotImplementedError


class TaughtMLP(Taught, MLP):
    """An MLP that is also trained on a GCN's labels for the unlabelled nodes of the training graph.

    fgnn's training does the teaching, with the same settings for both, and then drops the GCN. In
    a loop of your own this is a plain MLP.

    Args:
        in_channels: The number of input features.
        out_channels: The number of classes.
        hidden: The width of the inner layers.
        layers: The number of layers.
        dropout: Dropout between the layers.
        teacher_hidden: The width of the GCN, which has two layers.
        input_dropout: Dropout on the input features. It suits words, and may harm where there are
            few features.
    """

    version = 2

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        hidden: int = 64,
        layers: int = 2,
        dropout: float = 0.5,
        teacher_hidden: int = 64,
        input_dropout: float = 0.5,
    ) -> None:
        super().__init__(in_channels, out_channels, hidden, layers, dropout)
        self.before = Dropout(input_dropout, "input_dropout")
        check_integer("teacher_hidden", teacher_hidden, 1)
        self.teacher_sizes = in_channels, out_channels, teacher_hidden

    def new_teacher(self) -> GCN:
        return GCN(*self.teacher_sizes)
