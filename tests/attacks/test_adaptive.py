import numpy as np
import pytest
import torch

from fgnn.attacks.features import FeatureAttack
from fgnn.attacks.losses import MarginLoss
from fgnn.attacks.modification.candidates import Candidates
from fgnn.attacks.modification.prbcd import PRBCD
from fgnn.attacks.modification.random import RandomFlips
from fgnn.attacks.run import run_attack
from fgnn.attacks.target import Target
from fgnn.data import published
from fgnn.defenses import GNNGuard, Jaccard
from fgnn.errors import ThreatModelError
from fgnn.graph import Graph
from fgnn.models import GCN, GRAND, MLP, GraphBel, GraphCON, STSparseGCN
from fgnn.solvers.integrate import Solver
from fgnn.tasks.examples import examples_of
from fgnn.threats.features import FeatureShift
from fgnn.training.loop import predict, train
from fgnn.training.settings import Training
from fgnn.training.victim import Victim

SOLVER = Solver(0.6, 3, 1, "predictor")
MODELS = {
    "gcn": lambda: GCN(128, 4),
    "f_grand": lambda: GRAND(128, 4, SOLVER),
    "f_graphbel": lambda: GraphBel(128, 4, SOLVER),
    "f_graphcon": lambda: GraphCON(128, 4, SOLVER),
    "st_sparse_gcn": lambda: STSparseGCN(128, 4),
    "guarded gcn": lambda: GNNGuard().wrap(GCN(128, 4)),
}
QUICK = {"block_size": 2000, "iterations": 10, "knows_labels": False}


def trained(model, data, epochs=30):
    train(model, *examples_of(data.graph, data.split, data.labels), Training(epochs))
    return model


def changed(attack, model, data):
    """The share of test predictions that the attack changes."""
    graph = run_attack(attack, Target.of(data, victim=Victim(model)), 0).graph
    return (predict(model, graph) != predict(model, data.graph))[data.split.test].float().mean()


@pytest.mark.parametrize("name", MODELS)
def test_prbcd_beats_random_flips(name, small):
    model = trained(MODELS[name](), small)
    assert (
        changed(PRBCD(0.05, **QUICK), model, small)
        > changed(RandomFlips(0.05), model, small) + 0.04
    )


@pytest.mark.real_data
def test_on_cora_prbcd_at_five_percent_clearly_beats_random_flips():
    cora = published.load("cora")
    model = trained(GCN(1433, 7), cora, 100)
    attack = PRBCD(0.05, block_size=20_000, knows_labels=False)
    assert changed(attack, model, cora) > changed(RandomFlips(0.05), model, cora) + 0.08


def test_a_model_that_reads_no_edges_is_attacked_in_vain(small):
    assert changed(PRBCD(0.05, **QUICK), trained(MLP(128, 4), small), small) == 0


def test_behind_a_filter_every_flip_takes_effect(small):
    jaccard, model = Jaccard(0.05), trained(GCN(128, 4), small)
    target = Target.of(small, victim=Victim(model, jaccard))
    flips = PRBCD(0.1, **QUICK)(target, np.random.default_rng(0)).pairs
    assert flips.shape[1] > 40
    assert jaccard.edge_mask(small.graph.x, flips).all()
    assert not jaccard.edge_mask(small.graph.x, small.graph.pairs).all()


def test_relaxed_flips_scale_an_old_weight_and_add_a_new_one():
    graph = Graph.undirected(
        torch.ones(4, 128), torch.tensor([[0, 2], [1, 3]]), torch.tensor([3.0, 1])
    )
    candidates = Candidates(graph)
    keys = candidates.keys(torch.tensor([[0, 1], [1, 2]]))
    relaxed = candidates.relaxed(keys, torch.tensor([0.25, 0.5]))
    assert relaxed.pairs.tolist() == [[0, 1, 2], [1, 2, 3]]
    assert relaxed.pair_weights.tolist() == [2.25, 0.5, 1]


def test_the_stand_in_for_topk_changes_the_gradient_and_not_the_output(small):
    victim = Victim(STSparseGCN(128, 4).eval())
    graph = small.graph.with_features(small.graph.dense_x.clone().requires_grad_())
    real = victim.logits(graph)
    with victim.frozen():
        relaxed = victim.logits(graph)
    assert torch.equal(real, relaxed)
    assert not torch.allclose(*(torch.autograd.grad(x.sum(), graph.x)[0] for x in (real, relaxed)))


def test_the_margin_loss_does_not_depend_on_the_scale_of_the_logits():
    clean, attacked = torch.randn(2, 30, 4)
    torch.testing.assert_close(MarginLoss(clean)(attacked), MarginLoss(1e4 * clean)(1e4 * attacked))


@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_on_a_linear_loss_the_feature_attack_finds_the_closed_form(norm, small):
    slope = torch.randn(200, 128) * torch.logspace(-30, 0, 200)[:, None]
    shift = FeatureAttack(epsilon=0.3, norm=norm).against(
        lambda x: (slope * x.x).sum(), small.graph
    )
    best = (
        slope.sign()
        if norm == "linf"
        else slope.double() / slope.double().norm(dim=1, keepdim=True)
    )
    torch.testing.assert_close(shift, 0.3 * best.float())


def test_a_shift_outside_its_ball_is_refused(small):
    shift = torch.full((200, 128), 0.1)
    assert torch.equal(FeatureShift(0.1).apply(small.graph, shift).x, small.graph.dense_x + 0.1)
    for wrong, norm in (
        (shift, "l2"),
        (1.01 * shift, "linf"),
        (torch.nan * shift, "linf"),
        (shift[1:], "linf"),
    ):
        with pytest.raises(ThreatModelError):
            FeatureShift(0.1, norm).apply(small.graph, wrong)


def test_a_white_box_graph_can_poison(fgnn):
    run = "run -m dataset.nodes=200 train.epochs=10 model=gcn attack=prbcd attack.iterations=5"
    results = fgnn(run, "attack.block_size=1000", "protocol=evasion,poisoning").results
    evasion, poisoning = sorted(results, key=lambda x: x["config"]["protocol"]["name"])
    assert evasion["perturbation"] == poisoning["perturbation"]
    assert "clean_test_acc" not in poisoning["metrics"]
