"""A default is written once, is the strong one, and is the same in Python and in a command."""

import dataclasses
import inspect
import pkgutil

import pytest
import yaml
from omegaconf import OmegaConf

import fgnn as package
from fgnn import attacks, models
from fgnn.attacks.base import default_protocol
from fgnn.defaults import TRAINING, defaults_of, training_of
from fgnn.defenses import GNNGuard
from fgnn.experiment.config.composer import Composer
from fgnn.experiment.config.loader import Loader
from fgnn.experiment.sweep import grids
from fgnn.results import settings
from fgnn.results.settings import shipped_file, shipped_part
from fgnn.storage import ROOT

SECTIONS = ("dataset", "model", "attack", "defense", "protocol")
FILES = [(x, y.stem) for x in SECTIONS for y in sorted((ROOT / "conf" / x).glob("*.yaml"))]
NAMING = [x for x in FILES if shipped_part(*x).get("_target_", "").startswith("fgnn.")]
ATTACKS = {x: shipped_part("attack", x)["_target_"] for kind, x in NAMING if kind == "attack"}
SMALL = "dataset.nodes=120 dataset.features=16"
FEW_STEPS = {"iterations": 3, "block_size": 500}
FEW_KEYS = "attack.iterations=3 attack.block_size=500"


def compose(line):
    return Composer(Loader()).compose(line.split()).config


def real_defaults(target):
    """What Python itself says, through the bases to which a class passes its **kwargs."""
    found = {}
    for kind in getattr(target, "__mro__", [target]):
        if dataclasses.is_dataclass(kind) or "__init__" in vars(kind) or kind is target:
            own = inspect.signature(kind).parameters.values()
            found = {x.name: x.default for x in own if x.default is not x.empty} | found
            if all(x.kind != x.VAR_KEYWORD for x in own):
                break
    found.pop("solver", None)  # the run gives it
    return {key: list(x) if isinstance(x, tuple) else x for key, x in found.items()}


@pytest.mark.parametrize(("section", "name"), NAMING, ids=map("=".join, NAMING))
def test_a_file_says_only_what_differs_from_its_class(section, name):
    part, train = shipped_part(section, name), shipped_file(section, name).get("train", {})
    target = pkgutil.resolve_name(part["_target_"])
    defaults, training = real_defaults(target), getattr(target, "train_settings", {})
    assert (defaults_of(part["_target_"]), training_of(part["_target_"])) == (defaults, training)
    assert {key for key in part if key in defaults and part[key] == defaults[key]} == set()
    if section != "protocol":  # whose file takes back what a model's has changed
        assert not train.items() & (defaults_of(TRAINING) | training).items()
    composed = OmegaConf.to_container(Loader().compose([f"{section}={name}", "tuned=none"]))
    given = {key: x for key, x in part.items() if x != "???"}  # conf/budget/ fills in the others
    assert (defaults | given).items() <= composed[section].items()
    if section == "model":
        assert composed["train"] == real_defaults(pkgutil.resolve_name(TRAINING)) | training


def test_the_root_file_has_no_defaults_of_the_training():
    assert "train" not in yaml.safe_load((ROOT / "conf/config.yaml").read_text())


@pytest.mark.parametrize("name", ATTACKS)
def test_an_attack_has_one_protocol_and_by_default_is_strong(name):
    kind, config = pkgutil.resolve_name(ATTACKS[name]), compose(f"attack={name} seed=7")
    assert pkgutil.resolve_name(config["protocol"]["_target_"]).stage == default_protocol(kind)
    assert config["attack"]["seed"] == (None if name == "transfer" else 7)
    if issubclass(kind, attacks.ModelAttack):
        assert config["attack"]["white_box"] is config["attack"]["knows_labels"] is True
    if name in ("metattack", "pgd", "minmax"):  # as their papers define them
        assert not kind(0.1).sees_victim()
        assert not kind(0.1).sees_test_labels()


class Subclass(attacks.PRBCD):
    pass


@pytest.mark.parametrize(
    ("more", "protocol"), [("", "evasion"), ("protocol=poisoning", "poisoning")]
)
def test_a_users_attack_gets_the_protocol_of_its_class(more, protocol):
    config = compose(f"attack=custom attack._target_={__name__}.Subclass {more}")
    assert config["protocol"]["name"] == protocol


@pytest.mark.parametrize("name", ["gat", "rung", "rgcn"])
def test_python_and_the_command_line_give_one_number(name, fgnn):
    data = package.load_dataset("synthetic", nodes=120, features=16)
    kind = pkgutil.resolve_name(shipped_part("model", name)["_target_"])
    ours = package.attack(kind, data, attacks.PRBCD(0.2, **FEW_STEPS), seed=1, epochs=60)
    run = fgnn(
        f"run {SMALL} model={name} attack=prbcd attack.rate=0.2 {FEW_KEYS} seed=1 train.epochs=60"
    )
    assert ours.threat == run.result["threat"]
    assert ours.perturbation["fingerprint"] == run.result["perturbation"]["fingerprint"]
    assert ours.accuracy == run.result["metrics"]["test_acc"]
    line = "sees the victim, knows the test labels, acts after training"
    assert line in repr(ours)
    assert f"attacker       {line}\n" in run.out


@pytest.mark.real_data
def test_python_chooses_the_epoch_as_the_command_line_does_on_a_skewed_graph(fgnn):
    run = fgnn("run dataset=minesweeper model=gcn protocol=evasion train.epochs=30").result
    data = package.load_dataset("minesweeper")
    ours = package.attack(models.GCN, data, attacks.RandomFlips(0), protocol="evasion", epochs=30)
    assert ours.auc == pytest.approx(run["metrics"]["test_auc"], abs=1e-3)
    assert run["metrics"]["best_epoch"] > 5  # the most accurate epoch is the first


@pytest.mark.real_data
def test_the_default_attack_sees_through_a_defence():
    data = package.load_dataset("cora")
    model = package.train(models.GCN, data, defense=GNNGuard())
    result = package.attack(model, data, attacks.PRBCD(0.1))
    assert result.accuracy < result.clean_accuracy - 0.15  # on another model it takes 0.013


@pytest.mark.parametrize(("more", "graphs"), [("", 2), ("attack.seed=0", 1)])
def test_each_seed_meets_its_own_attacked_graph(more, graphs, fgnn):
    done = fgnn(f"run -m {SMALL} model=gcn train.epochs=2 attack=dice seed=0,1 {more}")
    assert len({x["perturbation"]["fingerprint"] for x in done.results}) == graphs
    line = "is not made for the victim, knows the test labels, acts before training"
    assert done.err.count(f"the attacker {line}") == 2
    assert f"Attacker (dice): {line}." in " ".join(done.out.split())


@pytest.mark.parametrize(
    ("setting", "others"),
    [
        ("attack.rate=0.05", "attack=prbcd attack.flips=1"),
        ("attack.rate=0.05", "attack=worst_case attack.target_nodes=margin"),
        ("attack.rate=0.05", "attack=nettack"),
        ("attack.lr=3000", "attack=prbcd attack.target_nodes=[1]"),
        ("attack.surrogate_hidden=64", "attack=prbcd"),
        ("defense.epsilon=0.01", "defense=adversarial_training defense.edges=2"),
    ],
)
def test_a_setting_without_effect_is_an_error_even_at_its_default(setting, others, fgnn):
    done = fgnn(f"run {SMALL} model=gcn {others} {setting} dry_run=true")
    assert done.status == 1
    assert f"{setting} would be ignored" in done.err


@pytest.mark.parametrize("name", ["table2", "table3", "table7", "table8", "figure3"])
def test_the_papers_sweeps_state_their_weaker_attacker(name):
    composer, line = Composer(Loader()), [f"+sweeps={name}", "seed=3"]
    sweep = OmegaConf.to_container(composer.hydra_config(line).hydra.sweeper)
    parts = [composer.compose(x).config["attack"] for x in grids.expand(sweep, line, composer)]
    found = {(x["white_box"], x["knows_labels"], x["seed"]) for x in parts if x["name"] != "none"}
    assert found == {(name == "table3", False, 0)}


def test_a_papers_sweep_can_be_narrowed_to_its_clean_runs(fgnn):
    done = fgnn("run +sweeps=table2 dataset=synthetic attack=none model=gcn seed=0 dry_run=true")
    assert (done.status, "warning" in done.err) == (0, False)


def test_a_new_key_with_its_default_changes_no_id():
    config, data = compose("model=gcn attack=prbcd defense=jaccard+svd"), {"data": "d"}
    before = settings.run_id(config, data)
    del config["model"]["linear"], config["attack"]["lr"], config["defense"]["svd"]["rank"]
    del config["train"]["lr"]
    config["attack"]["_target_"] = "fgnn.attacks.PRBCD"  # nor does a move to another module
    assert settings.run_id(config, data) == before
    config["attack"]["knows_labels"] = False
    assert settings.run_id(config, data) != before


def test_a_built_in_class_is_trained_alike_as_a_custom_model():
    def training(*lines):
        return Composer(Loader()).compose([*lines, "tuned=none"]).config["train"]

    custom = "model=custom", "model._target_=fgnn.models.RUNG"
    assert training(*custom)["weight_decay"] == 0.005
    for more in ([], ["train.weight_decay=0.0005"], ["protocol=inductive", "dataset=cora"]):
        assert training(*custom, *more) == training("model=rung", *more)
