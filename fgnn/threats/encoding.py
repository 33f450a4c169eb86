"""Which values real nodes' features take: bits in some code, or a range in each column."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fgnn.errors import ThreatModelError


@dataclass(frozen=True, eq=False)
class Bits:
    """How binary features are written, and how many ones the real nodes have.

    Attributes:
        off: [features]: the value that stands for 0 in each column.
        on: [features]: that for 1.
        is_fixed: [features]: whether every node has a 1 there. That is no bit, and stays.
        norm: 1 or 2 if each row is then divided by that norm, and else 0.
        fewest: The fewest ones of any real node.
        most: The most.
    """

    off: Tensor
    on: Tensor
    is_fixed: Tensor
    norm: int
    fewest: int
    most: int

    def decode(self, x: Tensor) -> Tensor:
        """The bits of the rows `x`, as booleans [rows, features]."""
        return (x != self.off) & ~self.is_fixed

    def encode(self, bits: Tensor) -> Tensor:
        """The features [rows, features] that stand for these `bits`."""
        x = torch.where(bits | self.is_fixed, self.on, self.off)
        return normalize(x, self.norm) if self.norm else x

    def describes(self, x: Tensor) -> bool:
        """Whether the rows `x` are written in this code."""
        return torch.allclose(self.encode(self.decode(x)), x, rtol=1e-4 if self.norm else 0, atol=0)

    def check(self, x: Tensor) -> None:
        """Raise a `ThreatModelError` unless each row of `x` could be a real node's."""
        if not self.describes(x):
            raise ThreatModelError("An injected node's features are not binary like the others'.")
        ones = self.decode(x).sum(1)
        if len(unreal := ones[(ones < self.fewest) | (ones > self.most)]):
            raise ThreatModelError(
                f"An injected node has {int(unreal[0])} ones, and real nodes have from "
                f"{self.fewest} to {self.most}."
            )

    def limits(self) -> dict[str, Any]:
        return {"ones": [self.fewest, self.most]}

    def to(self, device: torch.device) -> "Bits":
        off, on, is_fixed = (x.to(device) for x in (self.off, self.on, self.is_fixed))
        return replace(self, off=off, on=on, is_fixed=is_fixed)


@dataclass(frozen=True, eq=False)
class Columns:
    """The values in each column of real-valued features. All tensors are [features].

    Attributes:
        low: The smallest.
        high: The largest.
        spread: Their standard deviation.
        is_discrete: Whether there are none but `low` and `high`, as in a constant or a yes or no.
        has_zeros: Whether 0 is among them.
        most: The most nonzero values that a node has in the columns with `has_zeros`.
    """

    low: Tensor
    high: Tensor
    spread: Tensor
    is_discrete: Tensor
    has_zeros: Tensor
    most: int

    @staticmethod
    def of(x: Tensor) -> "Columns":
        """Those of the dense features `x`, [nodes, features]."""
        low, high = x.aminmax(dim=0)
        is_discrete, has_zeros = ((x == low) | (x == high)).all(0), (x == 0).any(0)
        most = int(((x != 0) & has_zeros).sum(1).max())
        return Columns(low, high, x.std(0, correction=0), is_discrete, has_zeros, most)

    def check(self, x: Tensor) -> None:
        """Raise a `ThreatModelError` unless each row of `x` could be a real node's."""
        is_allowed = (x == self.low) | (x == self.high)
        is_allowed |= ~self.is_discrete & (x > self.low) & (x < self.high)
        if not is_allowed.all():
            row, column = (~is_allowed).nonzero()[0].tolist()
            low, high = float(self.low[column]), float(self.high[column])
            word = "or" if self.is_discrete[column] else "to"
            raise ThreatModelError(
                f"An injected node has {float(x[row, column]):.4g} in column {column}, where real "
                f"nodes have {low:.4g} {word} {high:.4g}."
            )
        counts = ((x != 0) & self.has_zeros).sum(1)
        if (counts > self.most).any():
            raise ThreatModelError(
                f"An injected node has {int(counts.max())} nonzero features, and real nodes have "
                f"at most {self.most}."
            )

    def limits(self) -> dict[str, Any]:
        return {"most_nonzero": self.most + int((~self.has_zeros).sum())}


def encoding_of(x: Tensor) -> Bits | Columns:
    """The code of the dense features `x` if they are binary, and else their columns' values.

    Binary are zeros and ones, also with each row divided by its sum or its length, and any
    features that have at most two values in each column.
    """
    zeros, ones = x.new_zeros(x.shape[1]), x.new_ones(x.shape[1])
    low, high = x.aminmax(dim=0)
    codes = [(zeros, ones, norm) for norm in (0, 1, 2)]
    codes += [(low.min() * ones, high.max() * ones, 0), (low, high, 0)]
    for off, on, norm in codes:
        code = Bits(off, on, low > off, norm, 0, 0)
        if code.describes(x[:100]) and code.describes(x):  # a few rows rule out most codes
            fewest, most = code.decode(x).sum(1).aminmax()
            return replace(code, fewest=int(fewest), most=int(most))
    return Columns.of(x)
