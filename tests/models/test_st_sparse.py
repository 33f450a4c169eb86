import pytest
import torch

from fgnn.models import RGCN, STSparseGCN
from fgnn.models.st_sparse import top_k_mask


def test_top_k_keeps_exactly_k_even_among_ties():
    assert top_k_mask(torch.tensor([[1.0, -3, 2, 0], [-1, -2, -4, -3]]), 2).tolist() == [
        [1, 0, 1, 0],
        [1, 1, 0, 0],
    ]
    assert top_k_mask(torch.tensor([[1.0, 1, 1, 2], [0, 0, 0, 0]]), 2).sum(1).tolist() == [2, 2]


@pytest.mark.parametrize("temporal", ["none", "scaling", "selection"])
def test_two_training_steps_follow_the_equations(temporal, small):
    model = STSparseGCN(128, 4, hidden=16, alpha=0.2, temporal=temporal, gamma=9, tau=0.25)
    a, x, u = small.graph.normalised.to_dense(), small.graph.dense_x, torch.zeros(16)

    def top(h, scores):
        return h * (scores >= scores.sort(1).values[:, -3, None])

    for _ in range(2):
        h, b = a @ x @ model.first.weight, (-9 * u).exp()
        s = top(h, h * b if temporal == "selection" else h)
        u = 0.25 * u + 0.75 * (s != 0).sum(0) / 200
        h = a @ (s * b if temporal == "scaling" else s) @ model.second.weight
        torch.testing.assert_close(model.logits(small.graph), top(h, h) @ model.classify.weight)
    model.eval().logits(small.graph)
    if temporal != "none":
        torch.testing.assert_close(model.state_dict()["usage"], u)


def test_the_share_of_active_units_is_recorded_in_every_epoch(fgnn):
    small = "dataset=synthetic seed=0 train.epochs=10 model.hidden=64 model.alpha=0.25"
    done = fgnn(f"run +sweeps=st_activation {small}")
    curves = {x["config"]["model"]["activation"]: x["curves"]["active_share"] for x in done.results}
    assert curves["topk"] == pytest.approx([0.25] * 10)
    assert curves["relu"][0] == pytest.approx(0.5, abs=0.1)
    assert "25.00 (n=1)" in done.out


def test_rgcn_samples_only_in_training(small):
    model = RGCN(128, 4, dropout=0)
    assert not torch.equal(model.logits(small.graph), model.logits(small.graph))
    assert torch.equal(model.eval().logits(small.graph), model.logits(small.graph))
