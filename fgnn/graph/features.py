"""The forms that node features take, so that a product with them does no needless work."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from fgnn.graph.sparse import SparseMatrix


@dataclass(frozen=True, eq=False)
class _SparseAndConstant:
    sparse: SparseMatrix
    constant: float

    @property
    def shape(self) -> tuple[int, int]:
        return self.sparse.shape

    @property
    def dtype(self) -> torch.dtype:
        return self.sparse.dtype


class Shifted(_SparseAndConstant):
    """A sparse matrix plus one constant in every entry: sparse features after an entrywise map."""

    def to(self, device: torch.device) -> Shifted:
        return Shifted(self.sparse.to(device), self.constant)

    def to_dense(self) -> Tensor:
        return self._dense

    @cached_property
    def _dense(self) -> Tensor:
        return self.sparse.to_dense() + self.constant


@dataclass(frozen=True, eq=False)
class Masked(_SparseAndConstant):
    """A sparse matrix plus one constant wherever a mask has a 1: `Shifted` after dropout.

    `mask` is bytes [⌈columns / 32⌉, rows, 4], as `unpack_mask` reads them.
    """

    mask: Tensor

    def to(self, device: torch.device) -> Masked:
        return Masked(self.sparse.to(device), self.constant, self.mask.to(device))

    def to_dense(self) -> Tensor:
        bits = unpack_mask(self.mask)[:, : self.shape[1]].to(self.dtype)
        return self.sparse.to_dense() + self.constant * bits


def unpack_mask(mask: Tensor) -> Tensor:
    """[rows, 32·words] of 0 and 1: entry (i, 32w + 8b + k) is bit k of `mask[w, i, b]`."""
    shifts = torch.arange(8, dtype=torch.uint8, device=mask.device)
    return (mask.transpose(0, 1).unsqueeze(3) >> shifts & 1).flatten(1)


@dataclass(frozen=True, eq=False)
class Extended:
    """The original nodes' features, and below them dense rows for injected nodes.

    `products` remembers the original rows times each weight. It is for the length of one attack,
    in which no weight changes.
    """

    original: Features
    added: Tensor
    products: dict[Tensor, Tensor] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.original.shape[0] + len(self.added), self.original.shape[1]

    @property
    def dtype(self) -> torch.dtype:
        return self.added.dtype

    def to(self, device: torch.device) -> Extended:
        return Extended(self.original.to(device), self.added.to(device))

    def to_dense(self) -> Tensor:
        return torch.cat([dense(self.original), self.added])

    def original_product(
        self, weight: Tensor, multiply: Callable[[Features, Tensor], Tensor]
    ) -> Tensor:
        """The original rows times `weight`, from `products` where it has them."""
        if self.products is None or weight.requires_grad:
            return multiply(self.original, weight)
        if weight not in self.products:
            self.products[weight] = multiply(self.original, weight)
        return self.products[weight]


@dataclass(frozen=True, eq=False)
class Selected:
    """Some `rows` of the `original` features, which may repeat, for a model that no longer learns.

    `known` remembers what each of its layers makes of the original ones.
    """

    original: Features
    rows: Tensor
    known: dict[nn.Module, Tensor]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.original.shape[1]

    @property
    def dtype(self) -> torch.dtype:
        return self.original.dtype

    def to(self, device: torch.device) -> Selected:
        return Selected(self.original.to(device), self.rows.to(device), {})

    def to_dense(self) -> Tensor:
        return dense(self.original).index_select(0, self.rows)

    def through(self, layer: nn.Module) -> Tensor:
        """The output of a `layer` that treats each node by itself."""
        if layer not in self.known:
            self.known[layer] = layer(self.original)
        return self.known[layer].index_select(0, self.rows)


Features = Tensor | SparseMatrix | Shifted | Masked | Extended | Selected


def dense(x: Features) -> Tensor:
    """The features as a dense tensor, [nodes, features]."""
    return x if isinstance(x, Tensor) else x.to_dense()


def select_rows(x: Features, nodes: Tensor) -> Features:
    """The features of `nodes`, which stay sparse if they were."""
    if isinstance(x, SparseMatrix):
        return x.select(nodes)
    if isinstance(x, Shifted):
        return Shifted(x.sparse.select(nodes), x.constant)
    return dense(x)[nodes]


def feature_box(x: Features) -> tuple[float, float]:
    """The smallest and the largest feature value, counting unstored zeros."""
    if isinstance(x, Shifted):
        low, high = torch.tensor(feature_box(x.sparse), dtype=x.dtype) + x.constant
        return float(low), float(high)
    if isinstance(x, SparseMatrix):
        unstored = x.values.new_zeros(int(len(x.values) < x.shape[0] * x.shape[1]))
        x = torch.cat([x.values, unstored])
    low, high = dense(x).aminmax()
    return float(low), float(high)


def feature_tensors(x: Features) -> list[Tensor]:
    """All that defines `x`, apart from its shape."""
    if isinstance(x, SparseMatrix):
        return [x.pattern.row, x.pattern.col, x.values]
    if isinstance(x, Shifted):
        return [*feature_tensors(x.sparse), torch.tensor(x.constant)]
    if isinstance(x, Extended):
        return [*feature_tensors(x.original), x.added]
    return [dense(x)]
