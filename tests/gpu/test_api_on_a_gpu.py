"""The Python API, with a user's model and data on a GPU."""

import pytest
import torch
from torch_geometric.nn import GCN

import fgnn
from fgnn import models
from fgnn.attacks import PRBCD, FeatureAttack, MetaPGD, RandomFlips, WorstInjection, WorstShift
from fgnn.data.convert import to_data
from fgnn.data.synthetic import generate
from fgnn.defenses import GNNGuard
from fgnn.evaluation.auditing import controls, plan
from fgnn.training.settings import Training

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


@pytest.mark.parametrize("attack", [WorstShift(radius=1, rounds=2), WorstInjection(rounds=2)])
def test_real_valued_features_are_searched_on_the_gpu(attack, data, gpu):
    data.x = data.x + 0.1 * torch.randn_like(data.x)
    result = fgnn.attack(fgnn.train(build, data, epochs=10), data, attack)
    assert result.accuracy < result.clean_accuracy
    assert not [x for x in result.perturbation["flags"] if x.endswith("_failed")]
    assert result.data.x.device == gpu


def test_an_audit_gives_the_clean_accuracy_of_the_cpu(data):
    _, data = fgnn.holdout(data)
    model = fgnn.train(build, data, epochs=20)
    attacks = [FeatureAttack(epsilon=0.1, steps=2, white_box=True)]
    table = fgnn.audit(model, data, attacks=attacks).table
    model, data = model.cpu(), data.cpu()
    is_right = model(data.x, data.edge_index).argmax(1) == data.y
    (clean,) = table.accuracy[table.threat == "none"]
    assert clean == pytest.approx(is_right[data.test_mask].float().mean().item())


class Remembering(torch.nn.Module):
    """It keeps the first edges that it sees."""

    def __init__(self, inner, output):
        super().__init__()
        self.inner, self.output, self.edges = inner, output, None

    def forward(self, x, edge_index):
        self.edges = edge_index if self.edges is None else self.edges
        return self.output(self.inner(x, self.edges))


@pytest.mark.parametrize("output", [lambda z: z.relu() ** 4, lambda z: (20 * z).softmax(1)])
def test_a_stored_graph_is_found_although_sums_round_differently(output, data):
    model = Remembering(fgnn.train(models.GAT, data, epochs=20), output).eval()
    model(data.x, data.edge_index)
    result = fgnn.attack(model, data, RandomFlips(1.0))
    assert not result.nodes.margin.round(3).equals(result.nodes.clean_margin.round(3))


@pytest.mark.whole_controls
def test_an_audit_chooses_and_poisons_its_controls_there(data, monkeypatch, brief_attacks):
    monkeypatch.setattr(controls, "GRID", controls.GRID[:1])
    monkeypatch.setattr(controls, "TRAINING", Training(epochs=2))
    monkeypatch.setattr(plan, "POISON_STEPS", 1)
    monkeypatch.setattr(plan, "SEEDS", 1)
    monkeypatch.setattr(plan, "POISONED_SEEDS", 1)
    large = data.clone().update({"x": 100 * data.x})
    audit = fgnn.audit(fgnn.models.GCN, large, threats=["poisoning"], epochs=2, device="cuda")
    assert set(audit.runs.status) == {"ok"}
