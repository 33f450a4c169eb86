"""A user's code gives the right number or a clear refusal, and reaches no other run."""

import importlib
import random
import sys
from functools import partial

import numpy as np
import pytest
import torch

import fgnn as package
from fgnn import cache, kernels
from fgnn.attacks import DICE, PRBCD, FeatureAttack, PGDInjection
from fgnn.attacks.run import run_attack
from fgnn.attacks.target import Target
from fgnn.defenses import SVD, AdversarialTraining
from fgnn.errors import SettingError
from fgnn.experiment.config import parts
from fgnn.graph import Graph
from fgnn.models.adapter import Adapter
from fgnn.training.victim import Victim
from tests.fixtures import researchers as users

HOME = users.__name__
GRAPH = {"nodes": users.NODES, "features": 16, "signal": 0.5}
QUICK = {"epochs": 15, "lr": 0.05}
RUN = "run dataset.nodes=120 dataset.features=16 dataset.signal=0.5 train.epochs=15 train.lr=0.05"
BLOCK = PRBCD(0.1, white_box=True, block_size=500, iterations=3)


def own(section, name):
    return f"{section}=custom {section}._target_={HOME}.{name}"


def outcome(result):
    metrics = {key: x for key, x in result["metrics"].items() if not key.endswith("_seconds")}
    return result["status"], metrics, result["perturbation"]


@pytest.fixture(scope="module")
def data():
    return package.load_dataset("synthetic", **GRAPH)


SEQUENCE = [
    "model=gcn protocol=evasion attack=dice attack.rate=0.5",
    "model=f_grand attack=random",
    f"{own('model', 'Vandal')} protocol=evasion attack=dice attack.rate=0.5",
    own("model", "VandalSubclass"),
    f"{own('model', 'Draws')} protocol=evasion attack=dice attack.rate=0.5",
    own("model", "SetsGlobals"),
    f"model=gcn {own('attack', 'VandalAttack')}",
    f"model=gcn {own('attack', 'DrawingAttack')} attack.rate=0.5 protocol=evasion",
    f"model=gcn {own('defense', 'VandalDefense')} protocol=evasion",
]


def test_a_result_does_not_depend_on_the_runs_before_it(fgnn, monkeypatch, tmp_path, output_dir):
    def start_afresh(name):
        monkeypatch.setenv("FGNN_CACHE", str(tmp_path / name))
        parts.forget_users_files()

    def run(command):
        result = fgnn(f"{RUN} {command} save.model={'Attack' not in command}").result
        (folder,) = output_dir.glob("runs/*")
        saved = [torch.load(x)["state"] for x in folder.glob("model.pt")]
        for path in folder.iterdir():
            path.unlink()
        folder.rmdir()
        return outcome(result), [x.tolist() for state in saved for x in state.values()]

    alone = {}
    for number, command in enumerate(SEQUENCE):
        start_afresh(f"alone-{number}")
        alone[command] = run(command)
    assert [x for x in SEQUENCE if alone[x][0][0] != "ok"] == [SEQUENCE[6]]

    start_afresh("shared")
    rng = random.Random(0)
    for command in rng.sample(SEQUENCE * 2, 2 * len(SEQUENCE)):
        seed = rng.randrange(2**32)
        random.seed(seed), np.random.seed(seed), torch.manual_seed(seed)
        assert run(command) == alone[command], command


def test_victims_that_other_code_of_fgnn_has_trained_are_not_reused(data, monkeypatch, tmp_path):
    def victims():
        package.attack(package.models.GCN, data, DICE(0.1), protocol="evasion", epochs=2)
        return len(list(tmp_path.glob("cache/models/*.npz")))

    with monkeypatch.context() as patch:
        patch.setattr(cache, "OWN_CODE", "another")
        assert (victims(), victims()) == (1, 1)
    assert victims() == 2


@pytest.mark.parametrize(
    "more",
    [
        "model=f_grand attack=dice defense=gnnguard",
        "model=gat attack=prbcd attack.iterations=2 attack.block_size=200 defense=jaccard",
        "model=gcn defense=adversarial_training defense.attack=features defense.steps=1",
    ],
)
def test_built_in_parts_pay_for_no_copies(more, fgnn, monkeypatch):
    copies = []
    monkeypatch.setattr(Graph, "clone", copies.append)
    monkeypatch.setattr(Adapter, "__init__", copies.append)
    assert (fgnn(f"{RUN} train.epochs=2 {more}").status, copies) == (0, [])


def test_a_subclass_gets_its_own_equation_from_all_kernels(small):
    class Decay(package.GRAND):
        def equation(self, x0, adjacency, attention):
            return (lambda t, x: -x), x0

    model = Decay(128, 4, package.Solver(0.6, 4, 1)).eval()
    with kernels.use("portable"):
        expected = model.logits(small.graph)
    torch.testing.assert_close(model.logits(small.graph), expected)


@pytest.mark.parametrize(
    ("keeps", "twin"),
    [
        *(
            (partial(x, cached=True), partial(x, cached=False))
            for x in (users.Plain, users.CachedSubclass)
        ),
        *(
            (partial(users.OwnCache, how=how), partial(users.OwnCache, how="never"))
            for how in ("attribute", "dict", "flag")
        ),
    ],
    ids=["pyg", "subclass", "attribute", "dict", "flag"],
)
@pytest.mark.parametrize("is_used", [False, True], ids=["built", "used"])
def test_a_module_that_keeps_a_graph_falls_as_its_twin_does(keeps, twin, is_used, data):
    def attacked(build):
        if not is_used:
            return package.attack(build, data, DICE(0.9), protocol="evasion", **QUICK)
        model = package.train(build, data, **QUICK)
        model(data.x, data.edge_index)
        return package.attack(model, data, DICE(0.9))

    result, expected = attacked(keeps), attacked(twin)
    assert result.nodes.equals(expected.nodes)
    assert result.accuracy < result.clean_accuracy - 0.1


def test_a_module_that_is_built_on_its_graph_is_refused(data):
    with pytest.raises(SettingError, match="holds a graph of its own in edges"):
        package.attack(users.BuiltOnGraph(16, 4, data.edge_index), data, DICE(0.5))


def test_what_a_module_draws_from_any_generator_holds_in_the_test(fgnn):
    metrics = fgnn(f"{RUN} {own('model', 'Draws')}").result["metrics"]
    assert metrics["test_acc"] > metrics["val_acc"] - 0.25 > 0.5


def test_settings_in_slots_tell_cached_attacks_apart(fgnn):
    done = fgnn(f"{RUN} -m model=gcn {own('attack', 'Slotted')} +attack.flips=2,9")
    assert sorted(x["perturbation"]["spent"] for x in done.results) == [2, 9]


def test_a_loss_on_the_graph_is_used(fgnn):
    result = fgnn(f"{RUN} {own('model', 'GraphLoss')} train.burn_in=0.9").result
    assert (result["metrics"]["test_acc"] < 0.15, result["warnings"]) == (True, [])


def test_another_loss_gets_a_warning_that_names_the_hooks(fgnn):
    (warning,) = fgnn(f"{RUN} {own('model', 'LogitLoss')}").result["warnings"]
    assert all(x in warning for x in ("LogitLoss.loss", "graph, nodes, labels", "auxiliary_loss"))


def test_victims_without_a_key_get_their_own_flips(small):
    first, second = (
        run_attack(BLOCK, Target.of(small, True, Victim(users.Plain(128, 4))), 0) for _ in "ab"
    )
    assert not first.graph.pairs.equal(second.graph.pairs)


@pytest.mark.parametrize("decorator", ["torch.no_grad()", "functools.lru_cache(0)", "hide"])
def test_an_edit_under_a_decorator_makes_the_run_due_again(decorator, fgnn, tmp_path, monkeypatch):
    (tmp_path / "my_decorators.py").write_text("def hide(f):\n    return lambda **x: f(**x)")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def sweep(bias):
        (tmp_path / "my_factory.py").write_text(
            "import functools, torch, torch_geometric\nfrom my_decorators import hide\n"
            f"@{decorator}\ndef make(**x):\n    return torch_geometric.nn.GCNConv(**x, bias={bias})"
        )
        importlib.invalidate_caches()
        done = fgnn(f"{RUN} -m train.epochs=1 model=custom model._target_=my_factory.make")
        del sys.modules["my_factory"], sys.modules["my_decorators"]
        return done.result["provenance"]["code"], "1 done" in done.err

    (first, _), (same, is_repeated), (edited, is_redone) = map(sweep, (True, True, False))
    assert (first == same != edited, is_repeated, is_redone) == (True, False, True)


@pytest.mark.parametrize(
    ("attack", "defense"),
    [
        (BLOCK, None),
        (FeatureAttack(epsilon=0.3, steps=2, white_box=True), None),
        (DICE(0.5), SVD(8)),
        (DICE(0.5), AdversarialTraining("features", steps=1)),
    ],
)
def test_a_module_with_a_row_for_each_node_runs(attack, defense, data):
    model = package.train(users.PerNode, data, defense=defense, **QUICK)
    result = package.attack(model, data, attack)
    assert result.accuracy < result.clean_accuracy


def test_a_module_with_a_row_for_each_node_is_told_that_none_can_be_added(data):
    with pytest.raises(SettingError, match="only on its 120 nodes"):
        package.attack(users.PerNode(16, 4), data, PGDInjection(nodes=2, edges=2))


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("narrow", "1 logits for 4 classes"),
        ("wide", "8 logits for 4 classes"),
        ("pooled", "shape [4] for 120 nodes"),
        ("twice", "several tensors"),
        ("named", "a dict"),
    ],
)
def test_a_wrong_output_is_refused_with_the_contract(fault, words, fgnn):
    done = fgnn(f"{RUN} {own('model', 'Misshapen')} +model.fault={fault}")
    assert (done.status, done.results) == (1, [])
    assert words in done.err
    assert "returns logits [nodes, classes]" in done.err


def test_a_greedy_attack_may_stop_short(fgnn):
    result = fgnn(f"{RUN} model=gcn {own('attack', 'Exhausted')} attack.rate=0.1").result
    assert (result["perturbation"]["budget"], result["perturbation"]["spent"]) == (30, 3)


def test_ignored_weights_get_a_warning(data, recwarn):
    weighted = data.clone()
    weighted.edge_weight = 1.0 + data.edge_index.sum(0) % 3
    package.train(users.Plain, weighted, epochs=1)
    package.train(users.Unweighted, data, epochs=1)
    assert not [x for x in recwarn if "weights" in str(x.message)]
    with pytest.warns(UserWarning, match="has edge weights, and Unweighted ignores them"):
        package.train(users.Unweighted, weighted, epochs=1)
