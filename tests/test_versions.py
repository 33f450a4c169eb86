"""A built-in component whose outcome changes needs a new `version`, or sweeps keep its old results.

After raising it, record the new outcome with `python -m tests.test_versions`.
"""

import json
import os
import tempfile
from functools import partial
from pathlib import Path

import pytest
import torch

from fgnn.attacks.modification import meta_pgd
from fgnn.attacks.modification.ensemble import evasion, poisoning, student
from fgnn.attacks.modification.meta import unrolled
from fgnn.evaluation import runtime
from fgnn.experiment.config.composer import Composer
from fgnn.experiment.config.loader import Loader
from fgnn.experiment.run.job import Job
from fgnn.storage import ROOT

RECORDED = Path(__file__).parent / "fixtures/outcomes.json"
BASE = "dataset.nodes=80 dataset.features=16 model=gcn train.epochs=3 device=cpu kernels=portable"
INJECTION = "attack.nodes=5 attack.edges=3 attack.steps=3 protocol=evasion"
BLOCK = "attack.iterations=4 attack.block_size=300"
TARGETS = "attack.target_nodes=[3,9] attack.flips=2"
GRAPHS = "dataset=synthetic_graphs dataset.nodes=6 dataset.graphs=40"
# What keeps a component's run short, or else the runs that it needs to show all of itself.
SETTINGS = {
    **dict.fromkeys(["attack=pgd_gia", "attack=tdgia", "attack=metagia"], (INJECTION,)),
    **dict.fromkeys(
        ["attack=prbcd", "attack=grbcd", "attack=lrbcd"], (BLOCK, f"{BLOCK} {TARGETS}")
    ),
    **dict.fromkeys(["attack=pgd", "attack=minmax"], ("attack.iterations=4",)),
    "attack=meta_pgd": ("attack.iterations=2 attack.block_size=300",),
    "attack=metattack": ("attack.rate=0.02 attack.degree_constraint=false attack.inner_steps=10",),
    "attack=nettack": (f"{TARGETS} attack.separate=false attack.degree_constraint=false",),
    "attack=worst_case": (
        *("attack.rate=0.025", "attack.rate=0.025 protocol=poisoning", TARGETS),
        f"{GRAPHS} attack.flips=3 attack.changes=both attack.connected=true",
    ),
    **dict.fromkeys(["model=gin", "defense=hash_vote"], (GRAPHS,)),
    "attack=bit_flips": ("attack.rounds=10",),
    "attack=worst_injection": ("attack.nodes=5 attack.edges=3 attack.rounds=10",),
    "attack=worst_shift": ("dataset.noise=0.1 attack.radius=1 attack.rounds=10",),
    "defense=adversarial_edges": ("defense.steps=2 defense.block_size=300",),
    "defense=adversarial_training": ("defense.steps=2 defense.edges=3",),
    "defense=gpr_gae": ("defense.width=4 defense.epochs=3",),
    "defense=jaccard": ("defense.threshold=0.4",),
    "defense=smoothing": ("defense.samples=20 defense.votes=5",),
    "defense=svd": ("defense.rank=5",),
    "model=fallback_mlp": ("model.threshold=0.29",),
    "model=f_custom": ("model.field._target_=fgnn.models.RobustAggregation",),
    "protocol=bound": (
        "model=f_grand protocol.sizes=[0.1] protocol.rates=[0.1] protocol.orders=[]",
    ),
    "protocol=evasion": ("attack=dice",),
    "protocol=gosch": ("dataset.nodes=200",),
    "protocol=poisoning": ("attack=dice",),
    "solver=corrector": ("model=f_grand",),
    "solver=dopri5": ("model=grand solver.T=1",),
    "solver=predictor": ("model=f_grand",),
    "solver=rk4": ("model=grand",),
}
# These run no code of their own, or another package's, or stored flips, whose hash is a setting.
WITHOUT_OUTCOME = {"none", "custom", "default", "deeprobust", "transfer"}
COMPONENTS = [
    f"{section}={path.stem}"
    for section in ("model", "attack", "defense", "protocol", "solver")
    for path in sorted((ROOT / "conf" / section).glob("*.yaml"))
    if path.stem not in WITHOUT_OUTCOME
]
CASES = [f"{x} {more}".strip() for x in COMPONENTS for more in SETTINGS.get(x, [""])]


def shorten_ensemble(patch):
    """To a twentieth of its steps, so that another number of them still gives another outcome."""
    ascent, search = evasion.Ascent, evasion.Search.run
    for module in (evasion, meta_pgd):
        patch.setattr(module, "Ascent", lambda steps, *rest: ascent(-(-steps // 20), *rest))
    patch.setattr(evasion.Search, "run", lambda self, x, n, *rest: search(self, x, n // 10, *rest))
    patch.setattr(poisoning, "PRBCD", partial(poisoning.PRBCD, iterations=3, block_size=300))
    patch.setattr(student, "EPOCHS", student.EPOCHS // 20)
    patch.setattr(unrolled, "MAX_EPOCHS", unrolled.MAX_EPOCHS // 20)


def measured(case):
    """The versions in a small run, and some projections of its outputs on the attacked graph."""
    lines = {x.partition("=")[0]: x for x in f"{BASE} {case}".split()}
    if "dataset.graphs" in lines:
        del lines["dataset.features"]
    job = Job.prepare(Composer(Loader()).compose(list(lines.values())).config)
    with pytest.MonkeyPatch.context() as patch, runtime.configured(job.config, 0):
        shorten_ensemble(patch)
        outcome = job.protocol(job)
    graph, curves = outcome.attacked.graph, outcome.findings.curves
    parts = outcome.outputs, graph.adjacency.to_dense(), graph.dense_x
    if bound := [x[0] for name, x in curves.items() if name.endswith("/discrepancy")]:
        parts += (torch.tensor([1.0, *bound]),)
    return {"code": job.code, "outcome": [round(_projection(x), 5) for x in parts]}


def _projection(x):
    """On a fixed direction, in units of the tensor's typical entry: each entry moves it."""
    x = x.flatten().double()
    return float(x @ (torch.arange(len(x)) * 0.7).cos().double() / x.square().mean().sqrt())


def is_same(first, second):
    """Up to the rounding of another processor."""
    return first["outcome"] == pytest.approx(second["outcome"], abs=0.01)


def has_changed_unannounced(old, new):
    return old["code"] == new["code"] and not is_same(old, new)


@pytest.mark.parametrize("case", CASES)
def test_an_outcome_changes_only_with_a_version(case):
    recorded, now = json.loads(RECORDED.read_text()).get(case), measured(case)
    assert recorded is not None, "Record the new component: python -m tests.test_versions"
    assert not has_changed_unannounced(recorded, now), "Raise the `version` of what has changed."
    assert recorded["code"] == now["code"], "Record the new version: python -m tests.test_versions"


@pytest.mark.parametrize(
    ("case", "constant", "value"),
    [
        (f"attack=prbcd {BLOCK}", "fgnn.attacks.modification.candidates.EDGE_SHARE", 0.5),
        (f"attack=tdgia {INJECTION}", "fgnn.attacks.injection.tdgia.LOSS_CEILING", 1),
    ],
)
def test_a_changed_constant_is_noticed(case, constant, value, monkeypatch):
    monkeypatch.setattr(constant, value)
    assert has_changed_unannounced(json.loads(RECORDED.read_text())[case], measured(case))


def record():
    """Write the outcomes. One that has changed without a version is refused."""
    old = json.loads(RECORDED.read_text()) if RECORDED.exists() else {}
    with tempfile.TemporaryDirectory() as os.environ["FGNN_CACHE"]:
        new = {case: measured(case) for case in CASES}
    if changed := [x for x in new if x in old and has_changed_unannounced(old[x], new[x])]:
        raise SystemExit(f"Raise the `version` of what has changed in: {', '.join(changed)}")
    lines = (f" {json.dumps(case)}: {json.dumps(found)}" for case, found in new.items())
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record()
