"""Every compact form of the features must behave as its dense matrix does."""

import pytest
import torch

from fgnn import kernels
from fgnn.graph import Graph
from fgnn.graph.features import Extended, Masked, Shifted, dense, feature_box, select_rows
from fgnn.models.dropout import Dropout
from fgnn.models.layers import multiply


def shifted(rows=50, columns=70):
    x = torch.rand(rows, columns) * (torch.rand(rows, columns) < 0.1)
    return Shifted(Graph.from_edges(x.to_sparse(), torch.empty(2, 0).long()).x, -0.3)


FORMS = {
    "sparse": lambda: shifted().sparse,
    "shifted": shifted,
    "masked": lambda: Dropout(0.4)(shifted()),
    "extended": lambda: Extended(shifted(), torch.randn(3, 70)),
    "extended and dropped": lambda: Dropout(0.4)(Extended(shifted(), torch.randn(3, 70))),
}


@pytest.mark.parametrize("path", ["auto", "portable"])
@pytest.mark.parametrize("form", FORMS)
def test_products_and_their_gradients_are_the_dense_ones(form, path):
    x, weight = FORMS[form](), torch.randn(70, 64, requires_grad=True)
    with kernels.use(path):
        found = multiply(x, weight)
    expected = dense(x) @ weight
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    grad = torch.randn_like(found)
    gradients = [torch.autograd.grad(out, weight, grad) for out in (found, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("form", FORMS)
def test_rows_and_range_are_the_dense_ones(form):
    x, nodes = FORMS[form](), torch.tensor([7, 2, 30])
    assert torch.equal(dense(select_rows(x, nodes)), dense(x)[nodes])
    assert feature_box(x) == (dense(x).min(), dense(x).max())


def test_dropout_drops_the_constant_too_and_each_entry_independently():
    x = shifted(20_000, 37)
    dropped = Dropout(0.4)(x)
    assert isinstance(dropped, Masked)
    kept = (dense(dropped) != 0).float()
    torch.testing.assert_close(dense(dropped), kept * dense(x) / 0.6)
    torch.testing.assert_close(kept.mean(0), torch.full((37,), 0.6), atol=0.015, rtol=0)
    torch.testing.assert_close(kept.t().corrcoef(), torch.eye(37), atol=0.035, rtol=0)


def test_only_a_frozen_weight_has_its_product_remembered():
    x, weight = Extended(shifted(), torch.zeros(1, 70), {}), torch.randn(70, 64, requires_grad=True)
    multiply(x, weight)
    assert not x.products
    multiply(x, weight.requires_grad_(False))
    assert list(x.products) == [weight]


def test_entry_dots_of_wide_rows_match_dense_autograd(small):
    pattern, x = small.graph.adjacency.pattern, torch.randn(200, 320, requires_grad=True)
    found, expected = kernels.entry_dots(pattern, x), (x @ x.t())[pattern.row, pattern.col]
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    grad = torch.randn_like(found)
    torch.testing.assert_close(*[torch.autograd.grad(out, x, grad) for out in (found, expected)])
