import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

from fgnn import seeds
from fgnn.attacks.cache import cached_perturbation
from fgnn.attacks.modification import metattack
from fgnn.attacks.modification.flips import FlipAttack
from fgnn.attacks.modification.metattack import Metattack
from fgnn.attacks.modification.random import RandomFlips
from fgnn.attacks.target import Target
from fgnn.data.synthetic import generate
from fgnn.errors import ThreatModelError
from fgnn.experiment.config import parts
from fgnn.threats.edges import Flips


@pytest.fixture
def draws(monkeypatch):
    calls, draw = [], RandomFlips.__call__

    def counted(*arguments):
        calls.append(threading.get_ident())
        return draw(*arguments)

    monkeypatch.setattr(RandomFlips, "__call__", counted)
    return calls


def test_an_attack_is_computed_once_for_all_models_of_a_seed(fgnn, draws):
    done = fgnn("run -m dataset.nodes=200 train.epochs=1 attack=random model=gcn,mlp seed=0,1")
    assert (len(done.results), len(draws)) == (4, 2)


def test_racing_workers_compute_it_once(small, draws):
    with ThreadPoolExecutor(4) as pool:
        found = list(
            pool.map(lambda _: cached_perturbation(RandomFlips(0.1), Target.of(small), 0), range(4))
        )
    assert len(draws) == 1
    assert all(torch.equal(flips.pairs, found[0].pairs) for flips in found)


def test_the_key_holds_graph_split_settings_and_seed(small, draws):
    for dataset, rate, seed in [
        (small, 0.1, 0),
        (small, 0.1, 1),
        (small, 1, 0),
        (small, 1.0, 0),  # the same
        (generate(200, split_seed=1), 0.1, 0),
        (generate(200, graph_seed=1), 0.1, 0),
        (generate(200), 0.1, 0),  # the first again
    ]:
        cached_perturbation(RandomFlips(rate), Target.of(dataset), seed)
    assert len(draws) == 5


@pytest.mark.parametrize(
    "damage", [lambda x: b"", lambda x: x[:300], lambda x: x[:-500] + bytes(8) + x[-492:]]
)
def test_a_damaged_entry_is_computed_again(damage, small, tmp_path, draws):
    first = cached_perturbation(RandomFlips(0.1), Target.of(small), 0)
    (path,) = tmp_path.glob("cache/attacks/*.npz")
    path.write_bytes(damage(path.read_bytes()))
    assert torch.equal(
        cached_perturbation(RandomFlips(0.1), Target.of(small), 0).pairs, first.pairs
    )
    assert len(draws) == 2


def test_flips_that_break_the_threat_model_are_not_kept(small, tmp_path):
    class Loops(FlipAttack):
        def __call__(self, target, rng):
            return Flips(torch.zeros(2, 1, dtype=torch.long))

    with pytest.raises(ThreatModelError):
        cached_perturbation(Loops(0.1), Target.of(small), 0)
    assert not list(tmp_path.glob("cache/attacks/*.npz"))


@pytest.mark.parametrize("flips_per_step", [1, 3])
@pytest.mark.usefixtures("brief_surrogates")
def test_one_greedy_pass_resumes_and_serves_smaller_rates(flips_per_step, small, monkeypatch):
    target = Target.of(small)
    attack = Metattack(0.024, inner_steps=5, flips_per_step=flips_per_step, degree_constraint=False)
    whole, steps, search = (
        attack(target, seeds.generator("attack", 0)).pairs,
        [],
        metattack.best_flips,
    )

    def interrupted(*arguments):
        steps.append(None)
        if len(steps) == 3:
            raise KeyboardInterrupt
        return search(*arguments)

    monkeypatch.setattr(metattack, "best_flips", interrupted)
    with pytest.raises(KeyboardInterrupt):
        cached_perturbation(attack, target, 0)
    assert torch.equal(cached_perturbation(attack, target, 0).pairs, whole)
    assert torch.equal(
        cached_perturbation(replace(attack, rate=0.01), target, 0).pairs, whole[:, :5]
    )
    assert len(steps) == 12 // flips_per_step + 1


@pytest.mark.parametrize(
    "attack",
    [
        "random",
        "metattack attack.inner_steps=5",
        "metattack attack.inner_steps=5 attack.variant=train",
        "pgd attack.iterations=5",
        "minmax attack.iterations=5",
        "dice",
    ],
)
def test_only_dice_sees_test_labels(attack, fgnn, small, monkeypatch, tmp_path):
    run = f"run dataset.nodes=200 model=gcn train.epochs=20 attack.rate=0.03 attack={attack}"
    first = fgnn(run).result
    shuffled = torch.from_numpy(
        np.random.default_rng(0).permutation(small.labels[small.split.test])
    )
    changed = replace(small, labels=small.labels.index_put((small.split.test,), shuffled))
    monkeypatch.setattr(parts, "build_dataset", lambda _: changed)
    monkeypatch.setenv("FGNN_CACHE", str(tmp_path / "another"))
    (second,) = [result for result in fgnn(run).results if result["id"] != first["id"]]

    seen = [
        (x["perturbation"], x["metrics"]["val_acc"], x["metrics"]["best_epoch"])
        for x in (first, second)
    ]
    assert (seen[0] == seen[1]) == (attack != "dice")
    assert first["perturbation"]["spent"] > 0
