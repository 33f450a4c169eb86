"""The defining path against the equations, written densely."""

import pytest
import torch

from fgnn.graph import SparseMatrix
from fgnn.kernels import portable


@pytest.mark.parametrize("scale", [0.1, 1, 3])
def test_fields_match_dense_equations(scale):
    w = scale * (torch.rand(9, 9) < 0.4) * torch.rand(9, 9, dtype=torch.float64)
    w[0] = 0
    x, weight, bias = (torch.randn(s, dtype=torch.float64) for s in [(9, 5), (12, 5), (12,)])
    adjacency = SparseMatrix.from_entries(*w.nonzero().T, w[w > 0], (9, 9))
    fade, gate = w.sum(1, keepdim=True).clamp(max=1), torch.tensor(0.3, dtype=torch.float64)

    def share(score):
        return (fade * score.exp() / (w * score.exp()).sum(-1, keepdim=True)).nan_to_num(0, 0)

    q, k = (x @ weight.T + bias).view(9, 2, 2, 3).unbind(1)
    a = w * share(torch.einsum("ihd,jhd->hij", q, k)).mean(0)
    delta = a @ x - x
    s = (delta**2).clamp(min=0.1).sum(1, keepdim=True) ** -0.5
    flow = a * share(s * (s + s.T))

    found, _ = portable.diffuse(adjacency, x, weight, bias, 2, gate)
    torch.testing.assert_close(found, 0.3 * delta)
    found = portable.beltrami(adjacency, x, weight, bias, 2, gate)
    torch.testing.assert_close(found, 0.3 * (flow @ x - flow.sum(1, keepdim=True) * x))
