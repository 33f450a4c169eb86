"""The Python API, with a user's model and data on a GPU."""

import pytest
import torch
from torch_geometric.nn import GCN

import fgnn
from fgnn.attacks import PRBCD, FeatureAttack, MetaPGD
from fgnn.data.convert import to_data
from fgnn.data.synthetic import generate
from fgnn.defenses import GNNGuard

pytestmark = pytest.mark.gpu

BLOCK = {"iterations": 3, "block_size": 400, "white_box": True, "knows_labels": True}


def build(in_channels, out_channels):
    return GCN(in_channels, 8, 2, out_channels)


@pytest.fixture
def data(gpu):
    dataset = generate(nodes=80, features=32)
    return to_data(dataset, dataset.graph).to(gpu)


def test_a_trained_model_is_attacked_where_it_is_and_left_as_it_was(data, gpu):
    model = fgnn.train(build, data, epochs=20, defense=GNNGuard())
    before = {key: x.cpu().clone() for key, x in model.state_dict().items()}
    assert {x.device for x in model.parameters()} == {gpu}
    result = fgnn.attack(model, data, PRBCD(0.2, **BLOCK))
    assert result.accuracy < result.clean_accuracy
    assert result.data.edge_index.device == gpu
    assert all(torch.equal(x.cpu(), before[key]) for key, x in model.state_dict().items())


def test_data_on_the_host_is_poisoned_on_the_gpu_and_comes_back(data, gpu):
    result = fgnn.attack(build, data.cpu(), MetaPGD(0.1, **BLOCK), device=gpu, epochs=4)
    assert result.perturbation["spent"] > 0
    assert result.data.edge_index.is_cpu


def test_an_audit_gives_the_clean_accuracy_of_the_cpu(data):
    model = fgnn.train(build, data, epochs=20)
    attacks = [FeatureAttack(epsilon=0.1, steps=2, white_box=True)]
    table = fgnn.audit(model, data, attacks=attacks).table
    model, data = model.cpu(), data.cpu()
    is_right = model(data.x, data.edge_index).argmax(1) == data.y
    (clean,) = table.accuracy[table.threat == "none"]
    assert clean == pytest.approx(is_right[data.test_mask].float().mean().item())
