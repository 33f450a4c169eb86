"""Find out what a module does by running it on a tiny graph, since signatures mislead."""

import copy

import torch
from torch import Tensor, nn

NODES = 4


def uses_edge_weights(model: nn.Module, features: int) -> bool:
    """Told by the gradient, since some of PyG's models accept weights and ignore them."""
    edges = _path()
    weights = torch.full((edges.shape[1],), 0.5, requires_grad=True)
    try:
        out = copy.deepcopy(model).eval()(_features(features), edges, weights)
    except (TypeError, ValueError, RuntimeError, AssertionError):  # its third argument is another
        return False
    return _depends(out, weights)


def has_feature_gradient(model: nn.Module, features: int) -> bool:
    x = _features(features).requires_grad_()
    try:
        out = copy.deepcopy(model).eval()(x, _path())
    except RuntimeError:  # as when it calls x.numpy()
        return False
    return _depends(out, x)


@torch.no_grad()
def keeps_a_graph(model: nn.Module, features: int) -> bool:
    """Whether an earlier call changes a later one, as with `GCNConv(cached=True)`."""
    x, outputs = _features(features), []
    for first in (_path(), _path()[:, ::3]):
        with torch.random.fork_rng(devices=[]):
            used = copy.deepcopy(model).eval()
            used(x, first)
            torch.default_generator.manual_seed(0)  # some modules draw even in evaluation
            outputs.append(used(x, _path()))
    return not torch.allclose(outputs[0], outputs[1], equal_nan=True)


def _depends(out: Tensor, given: Tensor) -> bool:
    return (
        out.requires_grad
        and torch.autograd.grad(out.sum(), given, allow_unused=True)[0] is not None
    )


def _features(width: int) -> Tensor:
    return torch.rand(NODES, width, generator=torch.Generator().manual_seed(0))


def _path() -> Tensor:
    return torch.tensor([[0, 1, 2, 1, 2, 3], [1, 2, 3, 0, 1, 2]])
