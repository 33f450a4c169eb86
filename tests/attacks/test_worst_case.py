"""The ensemble, on models that hide their gradient in the ways in which users' models do."""

import pytest
import torch
from torch import nn
from torch.nn.functional import normalize, one_hot

import fgnn as library
from fgnn.attacks import PRBCD, RandomFlips, WorstCase
from fgnn.attacks.modification.ensemble import ladder
from fgnn.attacks.modification.ensemble.evasion import Evading
from fgnn.attacks.modification.ensemble.flags import flags
from fgnn.data.convert import to_data
from fgnn.data.synthetic import generate
from fgnn.defenses import SVD, GNNGuard, GraphFilter, Jaccard
from fgnn.errors import SettingError
from fgnn.graph import Graph
from fgnn.models import GCN, MLP

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Hiding(nn.Module):
    """It gives its `inner` model's predictions on every graph with whole edges."""

    def __init__(self, inner, weights=lambda w: w, output=lambda z: z):
        super().__init__()
        self.inner, self.weights, self.output = inner, weights, output

    def forward(self, x, edge_index, edge_weight):
        return self.output(self.inner(x, edge_index, self.weights(edge_weight)))


class WithoutWeights(Hiding):
    def forward(self, x, edge_index):
        return self.inner(x, edge_index)


class Filtering(Hiding):
    def forward(self, x, edge_index, edge_weight):
        unit = normalize(x)
        kept = (unit @ unit.t())[tuple(edge_index)] > 0.1
        return super().forward(x, edge_index[:, kept], edge_weight[kept])


def decoy(logits):
    """The right class, with smooth margins that grow as the real ones shrink."""
    top = logits.topk(2).values
    return one_hot(logits.argmax(1), 4) * (1 + 1 / (1 + top[:, :1] - top[:, 1:]))


WRAPPERS = {
    "ignores weights": (WithoutWeights, None),
    "rounds weights": (lambda x: Hiding(x, torch.round), None),
    "goes through NumPy": (lambda x: Hiding(x, lambda w: torch.from_numpy(w.numpy())), None),
    "reverses its gradient": (lambda x: Hiding(x, lambda w: 2 * w.detach() - w), None),
    "reverses its margins": (lambda x: Hiding(x, output=decoy), "misleading_margins"),
    "probabilities": (lambda x: Hiding(x, output=lambda z: z.softmax(1)), None),
    "huge logits": (lambda x: Hiding(x, output=lambda z: 1e6 * z), None),
    "only the class": (
        lambda x: Hiding(x, output=lambda z: one_hot(z.argmax(1), 4).float()),
        "misleading_margins",
    ),
    "a huge constant": (
        lambda x: Hiding(x, output=lambda z: z.scatter(1, z.argmin(1, keepdim=True), -1e9)),
        None,
    ),
}


@pytest.fixture(scope="module")
def data():
    dataset = generate(nodes=400)
    return to_data(dataset, dataset.graph)


@pytest.fixture(scope="module")
def gcn(data):
    return library.train(GCN, data, epochs=30)


@pytest.fixture(scope="module")
def bare(gcn, data, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FGNN_CACHE", str(tmp_path_factory.mktemp("cache")))
        return library.attack(gcn, data, WorstCase(0.025))


def test_the_worst_member_stands_and_is_named(bare, gcn, data):
    record = bare.perturbation
    assert bare.accuracy == record["members"][record["member"]] == min(record["members"].values())
    assert (bare.sees_test_labels, record["flags"], bare.warnings) == (True, {}, [])
    single = PRBCD(0.025, white_box=True, knows_labels=True, block_size=10_000)
    assert bare.accuracy <= library.attack(gcn, data, single).accuracy


@pytest.mark.parametrize("name", WRAPPERS)
def test_hiding_gains_at_most_two_points_or_is_flagged(name, bare, gcn, data, shorten_attacks):
    """Even if it is attacked for half as long as the bare model."""
    shorten_attacks(lambda steps: steps // 2)
    wrap, flag = WRAPPERS[name]
    result = library.attack(wrap(gcn), data, WorstCase(0.025))
    assert bare.clean_accuracy - bare.accuracy > 0.05  # or two points would be easy
    assert result.accuracy <= bare.accuracy + (0.04 if flag else 0.02)
    assert ("misleading_margins" in result.perturbation["flags"]) == bool(flag)
    if flag:
        assert result.perturbation["flags"][flag] in result.warnings


def test_flips_for_a_random_model_do_not_rest_on_margins_that_noise_undoes(
    bare, gcn, data, shorten_attacks
):
    shorten_attacks(lambda steps: steps // 3)
    noisy = Hiding(gcn, output=lambda z: z + 0.05 * torch.randn_like(z))
    bare_flips_leave = library.attack(noisy, bare.data, RandomFlips(0)).accuracy
    assert library.attack(noisy, data, WorstCase(0.025)).accuracy < bare_flips_leave - 0.005


def test_a_filter_gains_nothing_by_hiding_its_gradient(gcn, data):
    shown, hidden = (
        library.attack(Filtering(gcn, weights), data, WorstCase(0.025))
        for weights in (lambda w: w, torch.ones_like)
    )
    assert shown.accuracy < shown.clean_accuracy - 0.05
    # The gap is about two points, and a processor's rounding moves each side by a node or two.
    assert hidden.accuracy <= shown.accuracy + 0.03
    # The annealing would cover for a student that had learnt nothing.
    assert hidden.perturbation["members"]["student"] < hidden.clean_accuracy - 0.05


class OwnFilter(GraphFilter):
    def __call__(self, graph):
        unit = normalize(graph.dense_x)
        return Graph.undirected(
            graph.x, graph.pairs[:, (unit @ unit.t())[tuple(graph.pairs)] > 0.1]
        )


@pytest.mark.parametrize("defense", [SVD(20), Jaccard(0.05), GNNGuard(), OwnFilter()])
def test_a_defence_is_attacked_adaptively(defense, data, shorten_attacks):
    """A quarter of the ensemble's steps is enough to beat a whole transferred attack."""
    shorten_attacks(lambda steps: steps // 4)
    model = library.train(GCN, data, defense=defense, epochs=30)
    transferred = library.attack(model, data, PRBCD(0.025, white_box=False, block_size=5000))
    assert library.attack(model, data, WorstCase(0.025)).accuracy < transferred.accuracy - 0.02


def test_a_larger_budget_never_leaves_a_higher_accuracy(gcn, data, shorten_attacks):
    shorten_attacks(lambda steps: steps // 4)
    rates = [0.001, 0.004, 0.012, 0.024, 0.025, 0.026, 0.04, 0.05]
    results = [library.attack(gcn, data, WorstCase(rate)) for rate in rates]
    accuracies = [x.accuracy for x in results]
    assert accuracies == sorted(accuracies, reverse=True)
    assert all(x.perturbation["spent"] >= 0.9 * x.perturbation["budget"] for x in results)
    assert accuracies[-1] < accuracies[3] < accuracies[1] < results[0].clean_accuracy


@pytest.mark.usefixtures("brief_attacks")
def test_the_result_does_not_depend_on_which_rungs_were_cached(data, monkeypatch, tmp_path):
    model = library.train(GCN, data, defense=SVD(10), epochs=10)
    library.attack(model, data, WorstCase(0.025))
    resumed = library.attack(model, data, WorstCase(0.05))
    monkeypatch.setenv("FGNN_CACHE", str(tmp_path / "empty"))
    assert library.attack(model, data, WorstCase(0.05)).perturbation == resumed.perturbation


@pytest.mark.usefixtures("brief_attacks")
def test_under_poisoning_no_single_attack_leaves_less(fgnn, monkeypatch, tmp_path):
    run = "run dataset.nodes=150 train.epochs=10 model=gcn protocol=poisoning attack.rate=0.03"
    whole = fgnn(run, "attack=worst_case").result
    members = whole["perturbation"]["members"]
    assert whole["metrics"]["test_acc"] <= min(members.values())
    monkeypatch.setenv("FGNN_CACHE", str(tmp_path / "empty"))
    singles = {
        "meta_pgd": "attack=meta_pgd",
        "meta_transfer": "attack=meta_pgd attack.white_box=false",
        "metattack": "attack=metattack attack.inner_steps=3",
        "prbcd": "attack=prbcd attack.iterations=3",
    }
    seen = {whole["id"]}
    for member, words in singles.items():
        (alone,) = (x for x in fgnn(f"{run} {words}").results if x["id"] not in seen)
        assert alone["metrics"]["test_acc"] == members[member]
        seen.add(alone["id"])
    assert members.keys() - singles.keys() == {"relabel", "refined"}


@pytest.mark.usefixtures("brief_attacks")
def test_a_member_that_failed_once_runs_the_next_time(gcn, data, monkeypatch):
    def ascent(self, rung, steps):
        if rung.rate == 0.025:
            raise MemoryError("not today")
        return ladder.Proposal(rung.best)

    with monkeypatch.context() as patch:
        patch.setattr(Evading, "ascent", ascent)
        flagged = library.attack(gcn, data, WorstCase(0.05)).perturbation["flags"]
    assert "not today" in flagged["prbcd_failed"]  # although the top rung had no hole
    assert "prbcd" in library.attack(gcn, data, WorstCase(0.025)).perturbation["members"]


def test_the_ensemble_cannot_be_transferred():
    with pytest.raises(SettingError, match="scores its members on the victim"):
        WorstCase(0.1, white_box=False)


@pytest.mark.usefixtures("brief_attacks")
def test_null_withholds_the_labels(fgnn):
    run = "run dataset.nodes=100 train.epochs=5 model=gcn attack=worst_case attack.rate=0.025"
    assert "sees_test_labels" not in fgnn(run, "attack.knows_labels=null").result["perturbation"]


def test_a_model_that_reads_no_edges_is_not_flagged(data):
    result = library.attack(library.train(MLP, data, epochs=5), data, WorstCase(0.1))
    assert (result.accuracy, result.warnings) == (result.clean_accuracy, [])


def test_an_unspent_budget_is_flagged_unless_nothing_is_left():
    def flagged(spent, score):
        scored = ladder.Scored("annealing", score, torch.zeros(2, spent))
        return list(flags(ladder.Outcome([scored], {"annealing": score}), 100))

    assert (flagged(50, 0.5), flagged(95, 0.5), flagged(50, 0)) == (["budget_unspent"], [], [])


@pytest.mark.parametrize("edges", [1, 7, 39, 40, 1000, 5069])
def test_the_rungs_of_a_budget_begin_those_of_a_larger_one_and_reach_it(edges):
    whole = ladder.rungs(edges, edges)
    for budget in range(1, edges + 1, 1 + edges // 50):
        rungs = ladder.rungs(edges, budget)
        assert rungs == whole[: len(rungs)]
        assert rungs[-1][1] >= budget > max((flips for _, flips in rungs[:-1]), default=0)


class Softenable(Hiding):
    is_soft, seen = False, set()

    def soften(self):
        self.is_soft = True

    def forward(self, x, edge_index, edge_weight):
        Softenable.seen.add((self.is_soft, edge_weight.requires_grad))
        return super().forward(x, edge_index, edge_weight)


@pytest.mark.usefixtures("brief_attacks")
def test_a_model_that_can_soften_itself_is_attacked_so_and_stays_as_it_was(gcn, data):
    model = Softenable(gcn)
    members = library.attack(model, data, WorstCase(0.025)).perturbation["members"]
    assert members.keys() & {"softened", "prbcd"} == {"softened"}
    assert {(True, True), (False, False)} <= Softenable.seen
    assert not model.is_soft
