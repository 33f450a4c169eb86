"""A clamp whose gradient is the same in every version of PyTorch."""

from math import inf

from torch import Tensor


def clip(x: Tensor, low: float = -inf, high: float = inf) -> Tensor:
    """`x` within the limits. A value on a limit keeps its gradient, as one of weight 1 must.

    From PyTorch 2.14 on, `clamp` gives it none.
    """
    return x.masked_fill(x < low, low).masked_fill(x > high, high)
