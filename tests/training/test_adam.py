import copy

import pytest
import torch
from torch import nn

from fgnn.errors import SettingError
from fgnn.training.loop import adam_for
from fgnn.training.settings import Training


def steps(model, optimizer, nodes):
    """The last layer has no gradient in every second step."""
    for step in range(6):
        optimizer.zero_grad()
        model[: 2 + step % 2](nodes).square().sum().backward()
        optimizer.step()
    return model.state_dict()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize("sparse", [False, True])
def test_it_takes_the_very_steps_of_pytorchs_adam(sparse, dtype):
    ours = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 3), nn.Linear(3, 2)).to(dtype)
    ours[1].bias.requires_grad_(False)
    theirs, nodes = copy.deepcopy(ours), torch.tensor([0, 3, 2])
    ours[0].sparse = sparse
    pytorchs = torch.optim.Adam(theirs.parameters(), lr=0.1, weight_decay=0.05, fused=True)
    torch.testing.assert_close(
        steps(ours, adam_for(ours, Training(lr=0.1, weight_decay=0.05)), nodes),
        steps(theirs, pytorchs, nodes),
        rtol=0,
        atol=0,
    )


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("view", [torch.t, lambda x: x[:, :2], lambda x: x[::2]])
def test_a_weight_that_is_a_view_takes_the_steps_of_a_plain_one(view, sparse):
    weight = view(torch.randn(8, 4))
    ours, theirs = (
        nn.Sequential(nn.Embedding.from_pretrained(x, freeze=False), nn.Tanh())
        for x in (weight, weight.contiguous())
    )
    ours[0].sparse, nodes = sparse, torch.tensor([0, 3])
    torch.testing.assert_close(
        steps(ours, adam_for(ours, Training(lr=0.1, weight_decay=0)), nodes),
        steps(theirs, torch.optim.Adam(theirs.parameters(), 0.1), nodes),
    )


def test_a_lazy_weight_is_trained_once_it_has_a_shape():
    layer = nn.LazyLinear(1, bias=False)
    optimizer = adam_for(layer, Training(lr=0.1))
    layer(torch.ones(3)).backward()
    before = layer.weight.detach().clone()
    optimizer.step()
    torch.testing.assert_close(layer.weight, before - 0.1)  # Adam's first step is lr


def test_a_model_without_weights_is_refused():
    with pytest.raises(SettingError, match=r"no parameters.*nn\.ModuleList"):
        adam_for(nn.ReLU(), Training())
