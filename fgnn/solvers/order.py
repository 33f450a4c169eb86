"""The order β as a trained parameter."""

import torch
from torch import Tensor, nn

from fgnn.graph.clip import clip

# The equation has no meaning at β = 0, so training stops short of it.
LOWEST_ORDER = 0.01


class LearnedOrder(nn.Module):
    """β, trained by projected gradient steps: it can reach an end of its range, and leave it again.

    The optimiser moves `change`, which the next training pass adds to `settled` and sets back to 0.
    So weight decay, in any optimiser, meets a parameter of 0 and pulls β nowhere.
    """

    settled: Tensor

    def __init__(self, start: float) -> None:
        super().__init__()
        self.lowest = min(LOWEST_ORDER, start)
        self.register_buffer("settled", torch.tensor(float(start)))
        self.change = nn.Parameter(torch.zeros(()))

    @property
    def value(self) -> Tensor:
        """β after the optimiser's latest step."""
        return clip(self.settled + self.change, self.lowest, 1)

    def forward(self) -> Tensor:
        if self.training:
            with torch.no_grad():
                self.settled.copy_(self.value)
                self.change.zero_()
        return self.value
