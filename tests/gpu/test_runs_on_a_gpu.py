"""Every model, attack and defence that fgnn ships, as a whole run on a GPU."""

import shutil

import pytest

from fgnn.storage import ROOT

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("error:.*(portable path|captur)")]

RUN = "run device=cuda dataset.nodes=60 dataset.features=32 train.epochs=6"
SHORT = "solver.T=2 solver.step_size=1"
LAYER = "model.field._target_=torch_geometric.nn.GCNConv"
INJECTION = "attack.nodes=5 attack.edges=3 attack.steps=2"
TARGETS = "attack.target_nodes=[1,2] attack.flips=2"
BLOCK = "attack.iterations=2 attack.block_size=200"

# Each with what becomes of its epoch. Those that run users' code or wait for the host stay eager.
MODELS = {
    **dict.fromkeys(["gcn", "gat", "sage", "mlp", "rgcn", "st_sparse_gcn"], "captured"),
    **dict.fromkeys(
        ["appnp model.hops=2", "gprgnn model.hops=2", "rung model.layers=2"], "captured"
    ),
    **dict.fromkeys(["sign", "sgformer"], "captured"),
    **dict.fromkeys([f"f_rung {SHORT}", f"rung_ode {SHORT}"], "not tried"),
    **{f"f_{x} {SHORT}": "captured" for x in ("grand", "graphbel", "graphcon")},
    **{f"{x} {SHORT} solver=predictor": "captured" for x in ("grand", "graphbel", "graphcon")},
    f"f_grand {SHORT} solver=corrector model.learn_beta=true": "captured",
    f"grand {SHORT} solver=rk4": "not tried",
    "grand solver=dopri5 solver.T=1": "not tried",
    f"f_custom {SHORT} {LAYER}": "not tried",
    "soft_median_gdc model.neighbours=8": "captured",
    "custom model._target_=torch_geometric.nn.GCN +model.hidden_channels=8 +model.num_layers=2": (
        "not tried"
    ),
}
ATTACKS = [
    "random",
    "dice",
    "metattack attack.rate=0.02 attack.inner_steps=3 attack.degree_constraint=false",
    "pgd attack.iterations=2",
    "minmax attack.iterations=2",
    *(f"{x} {BLOCK}" for x in ("prbcd", "grbcd", "lrbcd", "meta_pgd")),
    "features attack.steps=2",
    "bit_flips attack.rounds=2",
    "worst_injection attack.nodes=3 attack.edges=3 attack.rounds=2",
    *(f"{x} {INJECTION} attack.white_box=true" for x in ("pgd_gia", "tdgia", "metagia")),
    f"pgd_gia {INJECTION} attack.homophily=1 attack.knows_labels=true",
    "worst_case attack.rate=0.025",
    "worst_case attack.rate=0.025 protocol=poisoning",
    f"nettack {TARGETS} attack.degree_constraint=false",
    "nettack attack.target_nodes=margin attack.flips=1 attack.separate=false protocol=evasion",
    *(f"{x} {TARGETS} attack.iterations=2" for x in ("prbcd", "grbcd", "lrbcd")),
    f"worst_case {TARGETS}",
]
DEFENSES = ["jaccard defense.similarity=cosine", "svd defense.rank=5", "gnnguard"]
DEFENSES += ["jaccard+gnnguard defense.jaccard.similarity=cosine"]
DEFENSES += [
    f"adversarial_training defense.steps=1 defense.{x}" for x in ("edges=2", "attack=features")
]
ON_EDGES = "adversarial_edges defense.steps=1 defense.block_size=100"
PURIFIED = "gpr_gae defense.width=4 defense.hops=2 defense.epochs=2 defense.steps=2"
SMOOTHING = "smoothing defense.p_add=0.01 defense.samples=10 defense.votes=3"


def finished(done, gpu):
    assert done.result["status"] == "ok", done.result.get("traceback")
    origin = done.result["provenance"]
    assert (origin["device"], origin["kernels"]) == (str(gpu), "triton")
    assert not [x for x in done.result["perturbation"].get("flags", {}) if x.endswith("_failed")]
    return done.result


@pytest.mark.parametrize(
    ("group", "cases", "elsewhere"),
    [
        ("model", MODELS, ["taught_mlp", "fallback_mlp", "gin"]),
        ("attack", ATTACKS, ["none", "custom", "deeprobust", "transfer", "worst_shift"]),
        (
            "defense",
            [*DEFENSES, ON_EDGES, PURIFIED, SMOOTHING],
            ["none", "custom", "self_training", "hash_vote"],
        ),
    ],
)
def test_no_shipped_part_is_left_out(group, cases, elsewhere):
    shipped = {path.stem for path in (ROOT / "conf" / group).glob("*.yaml")}
    assert shipped <= {case.split()[0] for case in cases} | set(elsewhere)


@pytest.mark.parametrize("model", MODELS)
def test_a_model_trains_and_meets_a_white_box_attack(model, fgnn, gpu):
    result = finished(fgnn(f"{RUN} model={model} attack=prbcd {BLOCK}"), gpu)
    assert result["metrics"]["cuda_graph"] == MODELS[model]


@pytest.mark.parametrize("attack", ATTACKS)
def test_an_attack_spends_its_budget(attack, fgnn, gpu):
    assert finished(fgnn(f"{RUN} model=gcn attack={attack}"), gpu)["perturbation"]["spent"] > 0


@pytest.mark.parametrize("attack", [f"meta_pgd {BLOCK}", f"metagia {INJECTION}"])
@pytest.mark.parametrize("defense", DEFENSES)
def test_a_defence_meets_a_white_box_attack(defense, attack, fgnn, gpu):
    done = fgnn(f"{RUN} model=gcn defense={defense} attack={attack} attack.white_box=true")
    assert finished(done, gpu)["perturbation"]["spent"] > 0


@pytest.mark.parametrize(
    "attack", [f"prbcd {BLOCK} model=gcn", f"grbcd {TARGETS} model=f_grand {SHORT}"]
)
def test_a_smoothed_model_is_attacked_and_certified(attack, fgnn, gpu):
    result = finished(fgnn(f"{RUN} defense={SMOOTHING} attack={attack}"), gpu)
    assert result["perturbation"]["spent"] > 0
    assert result["metrics"]["cuda_graph"] == "not tried"  # or each epoch would have the same noise
    assert 0 <= result["metrics"]["abstain_share"] < 1


def test_adversarial_training_on_the_edges_runs(fgnn, gpu):
    assert finished(fgnn(f"{RUN} model=gcn defense={ON_EDGES}"), gpu)["metrics"]["epochs"] == 6


def test_a_purifier_trains_and_meets_a_white_box_attack(fgnn, gpu):
    done = fgnn(f"{RUN} model=gcn defense={PURIFIED} protocol=holdout attack=prbcd {BLOCK}")
    assert finished(done, gpu)["perturbation"]["spent"] > 0


@pytest.mark.parametrize("victim", ["taught_mlp", "fallback_mlp", "gcn defense=self_training"])
def test_self_training_runs_without_the_targets(victim, fgnn, gpu):
    done = fgnn(f"{RUN} model={victim} protocol=holdout attack=random dataset.classes=2 metric=auc")
    assert 0 <= finished(done, gpu)["metrics"]["test_auc"] <= 1


def test_stored_flips_are_scored(fgnn, gpu, output_dir, tmp_path):
    fgnn(f"{RUN} model=mlp attack=random protocol=evasion save.graph=true")
    assert fgnn("flips", output_dir, "--out", tmp_path / "flips.npz").status == 0
    shutil.rmtree(output_dir)
    done = fgnn(f"{RUN} model=gcn attack=transfer attack.file={tmp_path / 'flips.npz'}")
    assert finished(done, gpu)["perturbation"]["spent"] > 0


def test_the_bound_is_measured(fgnn, gpu):
    few = "protocol.sizes=[0.01,0.1] protocol.rates=[0.05,0.1] protocol.orders=[1]"
    finished(fgnn(f"{RUN} model=f_grand {SHORT} protocol=bound {few}"), gpu)


def test_a_victim_of_the_cpu_is_not_taken_for_one_of_the_gpu(fgnn, tmp_path):
    for device in ("cpu", "cuda", "cuda"):
        run = f"{RUN} model=gcn protocol=evasion kernels=portable".replace("cuda", device)
        assert fgnn(run).status == 0
    assert len(list(tmp_path.glob("cache/models/*.npz"))) == 2
