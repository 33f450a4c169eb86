"""Compare tuned kernels with the portable path on a small graph, before a card is trusted."""

from typing import Any

import torch
from torch import Tensor

from fgnn.graph import Pattern, SparseMatrix
from fgnn.kernels import portable
from fgnn.kernels.tuned import Tuned

NODES, EDGES, WIDTH, HEADS, HEAD_DIM = 12, 60, 64, 4, 4


def check_against_portable(tuned: Tuned, device: torch.device) -> None:
    """Raise an `AssertionError` unless values and gradients agree. No global stream is drawn on."""
    generator = torch.Generator().manual_seed(0)
    # Row 0 is a hub that spans several blocks of edges, and the last row is empty.
    row = (torch.randint(2 * NODES, (EDGES,), generator=generator) - NODES - 1).clamp(min=0)
    col = torch.randint(NODES, (EDGES,), generator=generator)
    shapes = [(EDGES,), (NODES, WIDTH), (2 * HEADS * HEAD_DIM, WIDTH), (2 * HEADS * HEAD_DIM,), ()]
    with torch.inference_mode(False), torch.enable_grad():
        pattern, _ = Pattern.sort(row.to(device), col.to(device), (NODES, NODES))
        drawn = [torch.randn(shape, generator=generator, dtype=torch.float32) for shape in shapes]
        drawn[0], drawn[2] = drawn[0].relu(), drawn[2] / WIDTH**0.5
        inputs = [tensor.to(device).requires_grad_() for tensor in drawn]
        found, expected = (
            _values_and_gradients(path, pattern, inputs) for path in (tuned, portable)
        )
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)


def _values_and_gradients(path: Any, pattern: Pattern, inputs: list[Tensor]) -> list[Tensor]:
    edge_weight, x, weight, bias, gate = inputs
    adjacency = SparseMatrix(pattern, edge_weight)
    values = [path.aggregate(adjacency, x), *path.diffuse(adjacency, x, weight, bias, HEADS, gate)]
    # Several heads of an odd width compile to other code, with masked lanes.
    by_head = adjacency.with_values(edge_weight[:, None] * bias[:3])
    values.append(path.aggregate(by_head, x[:, :21].unflatten(1, (3, 7))))
    loss = torch.stack([value.sin().sum() for value in values]).sum()
    return [*values, *torch.autograd.grad(loss, inputs)]
