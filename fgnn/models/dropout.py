"""Dropout that keeps the features in their compact form."""

from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fgnn.errors import check_number
from fgnn.graph import SparseMatrix
from fgnn.graph.features import Extended, Features, Masked, Shifted, dense
from fgnn.limits import require_memory


class Dropout(nn.Module):
    """Drops each entry independently. On a sparse matrix it draws only for the stored values."""

    def __init__(self, p: float, key: str = "dropout") -> None:
        super().__init__()
        check_number(key, p, 0, 1, below=True)
        self.p = p

    def forward(self, x: Features) -> Features:
        if not self.training or self.p == 0:
            return x
        if isinstance(x, SparseMatrix):
            return x.with_values(self._drop(x.values))
        if isinstance(x, Extended):
            return Extended(self(x.original), self._drop(x.added))
        if isinstance(x, Shifted) and x.sparse.values.is_cpu:
            return self._mask(x)
        return self._drop(dense(x))

    def _drop(self, x: Tensor) -> Tensor:
        if not x.is_cpu:
            return functional.dropout(x, self.p)
        dropped = int(self.p * 2**16)  # this rounds p down to a multiple of 2⁻¹⁶
        draws = _draw_int16(x.numel()).view(x.shape)
        mask = torch.ge(draws, dropped - 2**15).view(torch.uint8).to(x.dtype)
        mask.mul_(2**16 / (2**16 - dropped))
        return x * mask if x.requires_grad else mask.mul_(x)

    def _mask(self, x: Shifted) -> Masked:
        """The constant is dropped too, so every entry needs a bit. One draw gives eight."""
        (rows, columns), scale = x.shape, 1 / (1 - self.p)
        what = f"Dropout on {rows:,} × {columns:,} features"
        require_memory(1.5 * rows * columns, what, "set input_dropout=0")
        draws = _draw_int16(4 * rows * -(-columns // 32)).numpy().view(np.uint16)
        mask = torch.from_numpy(_bytes_by_draw(self.p).take(draws)).view(-1, rows, 4)
        row, col = x.sparse.pattern.row, x.sparse.pattern.col
        kept = mask.take(4 * ((col >> 5) * rows + row) + ((col >> 3) & 3)) >> (col & 7) & 1
        return Masked(
            x.sparse.with_values(scale * kept * x.sparse.values), scale * x.constant, mask
        )

    def extra_repr(self) -> str:
        return f"p={self.p}"


def _draw_int16(count: int) -> Tensor:
    """PyTorch's CPU generator is slow, so one 64-bit draw serves four."""
    draws = torch.empty((count + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    return draws.view(torch.int16)[:count]


@cache
def _bytes_by_draw(p: float) -> np.ndarray:
    """[2¹⁶]: the inverse distribution function of a byte whose bits are each 0 with chance p."""
    ones = np.bitwise_count(np.arange(256)).astype(float)
    chances = (1 - p) ** ones * p ** (8 - ones)
    return np.searchsorted(chances.cumsum(), (np.arange(2**16) + 0.5) / 2**16).astype(np.uint8)
