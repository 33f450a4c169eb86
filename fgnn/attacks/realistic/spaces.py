"""The features that a threat model allows, and how a search steps among them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fgnn.threats.encoding import Bits, Columns


class Space(Protocol):
    def step(self, places: Tensor, x: Tensor, direction: Tensor, size: Tensor) -> Tensor:
        """Allowed features that lie further along a direction.

        Args:
            places: [rows]: which of the searched nodes move.
            x: [rows, features]: their features so far.
            direction: [rows, features], as a gradient. The scale of a row does not matter.
            size: [rows, 1], up to 1, at which nothing is left of `x`.
        """


@dataclass(frozen=True)
class BitSpace:
    """From `fewest` to `most` flips of each row of the bits `origin`, written in the `code`."""

    code: Bits
    origin: Tensor
    fewest: int
    most: int

    def step(self, places: Tensor, x: Tensor, direction: Tensor, size: Tensor) -> Tensor:
        """Each flip so far is open to change with the probability `size`. The best fill up."""
        bits, origin = self.code.decode(x), self.origin[places]
        gains = direction * (self.code.on - self.code.off)
        if self.code.norm:  # a further one takes weight from the others
            ones = bits.sum(1, keepdim=True).clamp(min=1)
            gains = gains - (gains * bits).sum(1, keepdim=True) / (self.code.norm * ones)
        gains = _with_some_kept(torch.where(origin, -gains, gains), bits != origin, size)
        gains.masked_fill_(self.code.is_fixed, -torch.inf)
        if self.fewest:  # a constant column has no one to give
            gains[:, self.code.on == self.code.off] = -torch.inf
        gains, columns = gains.topk(min(self.most, x.shape[1]))
        is_chosen = gains > 0
        is_chosen[:, : self.fewest] = True
        return self.code.encode(origin ^ torch.zeros_like(origin).scatter(1, columns, is_chosen))


@dataclass(frozen=True)
class BoxSpace:
    """Values from `low` to `high`, both [searched nodes, features]."""

    low: Tensor
    high: Tensor

    def step(self, places: Tensor, x: Tensor, direction: Tensor, size: Tensor) -> Tensor:
        low, high = self.low[places], self.high[places]
        return (x + size * (high - low) * direction.sign()).clamp(low, high)


@dataclass(frozen=True)
class ColumnSpace:
    """Any row that the `columns` of the real nodes allow."""

    columns: Columns

    def step(self, places: Tensor, x: Tensor, direction: Tensor, size: Tensor) -> Tensor:
        low, high, has_zeros = self.columns.low, self.columns.high, self.columns.has_zeros
        moved = (x + size * (high - low) * direction.sign()).clamp(low, high)
        jumps = (torch.rand_like(x) < size) & (direction != 0)
        jumped = high.where(direction > 0, low).where(jumps, x)
        moved = jumped.where(self.columns.is_discrete, moved)
        gains = _with_some_kept(direction * moved, x != 0, size)
        best = gains.masked_fill(~has_zeros | (moved == 0), -torch.inf).topk(self.columns.most)
        stays = (~has_zeros).expand_as(x) | torch.zeros_like(jumps).scatter(1, best.indices, True)
        return moved.masked_fill(~stays, 0)

    def moderated(self, x: Tensor, real: Tensor) -> Iterator[Tensor]:
        """The rows `x`, shrunk to a few of the lengths that the `real` rows have.

        A filter of outliers drops a node at a corner of the space, and then gives no gradient.
        """
        like = self.columns
        centre, is_free = real.mean(0).masked_fill(like.has_zeros, 0), ~like.is_discrete
        lengths = ((real - centre) * is_free).norm(dim=1)
        direction = normalize((x - centre) * is_free)
        median, most = lengths.median(), lengths.max()
        for length in (median, (median + most) / 2, most, 1.5 * most):
            yield (centre + length * direction).clamp(like.low, like.high).where(is_free, x)


def _with_some_kept(gains: Tensor, is_chosen: Tensor, size: Tensor) -> Tensor:
    """The `gains`, which are infinite for a share 1 − `size` of the entries chosen so far."""
    row, column = is_chosen.nonzero().unbind(1)
    is_kept = torch.rand(len(row), device=row.device) >= size[row, 0]
    gains[row, column] = gains[row, column].masked_fill(is_kept, torch.inf)
    return gains
