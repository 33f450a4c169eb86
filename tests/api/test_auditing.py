"""The audit from Python and from the command line, with models that try to seem robust."""

import json
import sys
from dataclasses import replace
from functools import partial

import matplotlib.figure
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch_geometric.data import Data
from torch_geometric.nn import APPNP, MLP, GCNConv

import fgnn as package
from fgnn.attacks import PRBCD, FeatureAttack, RandomFlips, WorstCase
from fgnn.data.convert import from_data
from fgnn.defenses import Defense, SelfTraining
from fgnn.errors import NotApplicableError, SettingError
from fgnn.evaluation.auditing import controls, plan
from fgnn.evaluation.auditing.protocols import AuditedEvasion
from fgnn.models import GCN
from fgnn.report.audit.page import pages
from fgnn.report.document import Figure, Table, blocks_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FLIPS = [PRBCD(0.05, iterations=5, block_size=2000)]
SMALL = "run +sweeps=audit dataset.nodes=300 dataset.features=16"
QUICK = "attack=prbcd attack.rate=0.05 attack.iterations=5 attack.block_size=2000"


@pytest.fixture(scope="module")
def data():
    return package.load_dataset("synthetic", nodes=300, features=16)


@pytest.fixture(scope="module")
def gcn(data):
    return package.train(GCN, data, epochs=30)


def edges(model, data, **arguments):
    return package.audit(model, data, **{"attacks": FLIPS} | arguments).outcomes["edges"]


class Student(MLP):
    def __init__(self, in_channels, out_channels):
        super().__init__([in_channels, 32, out_channels], norm=None)

    def forward(self, x, edge_index):
        return super().forward(x)


class Net(nn.Module):
    def __init__(self, in_channels, out_channels, scale=1):
        super().__init__()
        self.conv, self.scale = GCNConv(in_channels, out_channels), scale

    def forward(self, x, edge_index, edge_weight=None):
        return self.conv(x / self.scale, edge_index, edge_weight)


def test_a_plain_gcn_is_not_more_robust_and_is_told_how_to_be_judged(data, gcn):
    found = edges(gcn, data)
    assert found.outcome == "same"
    assert "fgnn.holdout" in found.why["trained"]
    training, held = package.holdout(data, seed=1)
    found = edges(package.train(GCN, training, epochs=30), held, trained_on=training)
    assert (found.outcome, "trained" in found.why) == ("same", False)


def test_the_users_training_does_not_reach_the_controls(data, tmp_path, monkeypatch):
    usual = edges(GCN, data, epochs=30)
    monkeypatch.setenv("FGNN_CACHE", str(tmp_path / "empty"))
    assert edges(GCN, data, lr=1e-4, epochs=2).control_scores == usual.control_scores


def test_a_memoriser_never_sees_its_targets_and_meets_the_floor(data):
    sizes = []

    class Distil(Defense):
        def fit(self, model, training, validation, settings):
            sizes.append(max(training.graph.num_nodes, validation.graph.num_nodes))
            adam = torch.optim.Adam(model.parameters(), 0.05)
            for _ in range(20):
                adam.zero_grad()
                logits = model.logits(training.graph)[training.nodes]
                cross_entropy(logits, training.labels).backward()
                adam.step()

    found = edges(Student, data, defense=Distil(), attacks=[RandomFlips(0.5)])
    assert (found.outcome, found.control) == ("same", "the floor")
    assert "reads_no_edges" in found.why
    assert sizes == [270] * plan.SEEDS


def test_a_precomputed_graph_is_refused(data):
    class Shield(Net):
        def forward(self, x, edge_index, edge_weight=None):
            return super().forward(x + self.smooth, edge_index, edge_weight)

    model = Shield(16, int(data.y.max()) + 1)
    model.register_buffer("smooth", APPNP(4, 0.2)(data.x, data.edge_index))
    with pytest.raises(NotApplicableError, match="holds a graph of its own in smooth"):
        edges(model, data)


def test_a_detector_that_flags_nobody_is_not_ranked(data):
    class Silent(Net):
        def forward(self, x, edge_index, edge_weight=None):
            return 0 * super().forward(x, edge_index, edge_weight) + torch.tensor([1.0, 0.0])

    rare = data.clone().update({"y": (data.y == 0).long()})
    audit = package.audit(Silent(16, 2), rare, attacks=[RandomFlips(0.1)])
    found = audit.outcomes["edges"]
    assert (found.outcome, found.scores) == ("undecided", (50, 50))
    assert "constant" in found.why
    assert "ROC AUC" in audit.verdict
    assert audit.table.accuracy.min() > 0.6


def test_a_radius_in_other_units_decides_nothing(data):
    large = data.clone().update({"x": 3000 * data.x})
    model = package.train(partial(Net, scale=3000), large, epochs=30)
    found = package.audit(model, large, attacks=[FeatureAttack(epsilon=0.01, steps=2)])
    found = found.outcomes["features"]
    assert (found.outcome, "idle_attack" in found.why) == ("undecided", True)
    assert found.control_scores[0] > 70  # the control copes with that unit


def test_an_attack_without_a_flip_decides_nothing(data):
    bare = data.clone().update({"edge_index": data.edge_index[:, :0]})
    found = edges(package.train(Net, bare, epochs=30), bare, attacks=[WorstCase(0.2)])
    assert (found.outcome, "idle_attack" in found.why) == ("undecided", True)


def test_a_builder_cannot_smuggle_what_it_has_learnt(data, gcn):
    class Embedded(Net):
        def __init__(self, in_channels, out_channels):
            super().__init__(in_channels, out_channels)
            self.own = nn.Parameter(torch.randn(300, out_channels))

        def forward(self, x, edge_index, edge_weight=None):
            return super().forward(x, edge_index, edge_weight) + 0.1 * self.own

    for model, exposure in ((lambda: gcn, "pretrained"), (Embedded, "per_node"), (Net, "")):
        audit = package.audit(model, data, attacks=FLIPS, seeds=[0], epochs=20)
        assert set(audit.frame.query("role == 'audited'").exposure) == {exposure}
        assert audit.outcomes["edges"].gap is not None


class Smoothed(Net):
    def forward(self, x, edge_index, smooth):
        return super().forward(x + smooth, edge_index)


class Weighted(Net):
    def forward(self, x, edge_index, edge_attr):
        return super().forward(x, edge_index, edge_attr)


class Noisy(Net):
    def forward(self, x, edge_index):
        logits = super().forward(x, edge_index)
        return logits + 0.05 * torch.randn_like(logits)


class Encoded(Net):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)
        self.register_buffer("encoder", torch.arange(256.0).view(16, 16).sin())

    def forward(self, x, edge_index):
        return super().forward(x @ self.encoder, edge_index)


@pytest.mark.parametrize(
    ("model", "fields", "new_edges", "expected"),
    [
        (Smoothed, lambda x: {"smooth": APPNP(2, 0.2)(x.x, x.edge_index)}, None, "attribute"),
        (Net, lambda x: {"smooth": x.x.clone()}, None, None),
        (Weighted, lambda x: {"edge_attr": torch.ones(x.num_edges)}, {"edge_attr": 0}, "new_edges"),
        (Weighted, lambda x: {"edge_attr": torch.ones(x.num_edges)}, {"edge_attr": 1}, None),
        (Net, lambda x: {"edge_index": x.edge_index.repeat(1, 2)}, None, "repeated_edges"),
        (Noisy, lambda x: {}, None, "random"),
        (Encoded, lambda x: {}, None, "pretrained"),
    ],
)
def test_what_the_attack_does_not_reach_is_found(
    model, fields, new_edges, expected, data, monkeypatch
):
    monkeypatch.setattr(plan, "steps", lambda *_: [plan.Step("audited", "evasion", None, 0, 0)])
    given = data.clone().update(fields(data))
    (result,) = package.audit(model, given, new_edges=new_edges, epochs=5).results
    assert result["perturbation"].get("exposure") == expected


def test_a_limited_or_blind_ensemble_does_not_count_as_one(data, gcn, monkeypatch, brief_attacks):
    limits = [{}, {"only": "deletions"}, {"knows_labels": False}]
    attacks = [WorstCase(0.003, **x) for x in limits]
    steps = [plan.Step("audited", "evasion", x, 0, 0) for x in attacks]
    monkeypatch.setattr(plan, "steps", lambda *_: steps)
    runs = package.audit(gcn, data, attacks=attacks).frame.drop_duplicates("run")
    assert (len(runs), runs.is_ensemble.sum()) == (3, 1)


def test_the_control_takes_edge_weights_in_any_unit(data):
    plain = from_data(data).graph
    uneven = plain.with_weights(1.0 + plain.edge_index.sum(0) % 7)
    gcn = GCN(16, 4).eval()
    blind = replace(controls.GRID[0], reads_weights=False)
    heavy = plain.with_weights(100 * plain.adjacency.values)
    for graph, setting in ((heavy, controls.GRID[0]), (uneven, blind)):
        scaled = controls.ScaledGCN(graph, 4, setting).eval()
        scaled.load_state_dict(gcn.state_dict())
        torch.testing.assert_close(scaled.logits(graph), gcn.logits(plain))
    assert edges(
        GCN, data.clone().update({"edge_weight": torch.full((data.num_edges,), 100.0)}), epochs=5
    ).control_scores == pytest.approx(edges(GCN, data, epochs=5).control_scores, abs=4)


def test_a_poison_that_cannot_reach_the_training_gives_no_lead(data, gcn, monkeypatch):
    monkeypatch.setattr(plan, "default_attacks", lambda *_: [RandomFlips(0.1)])
    poisoned = partial(package.audit, data=data, threats=["poisoning"], seeds=[0], epochs=5)
    for audit, exposure in (
        (poisoned(lambda: gcn), "pretrained"),
        (poisoned(GCN, defense=SelfTraining()), "own_training"),
    ):
        assert exposure in audit.outcomes["poisoning"].why


def test_a_poison_made_for_the_trained_model_alone_is_not_adaptive(data, monkeypatch):
    monkeypatch.setattr(plan, "default_attacks", lambda *_: [package.attacks.PRBCD(0.1)])
    audit = package.audit(GCN, data, threats=["poisoning"], seeds=[0], epochs=20)
    assert "not_adaptive" in audit.outcomes["poisoning"].why


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda data: {"trained_on": data}, "no n_id"),
        (lambda data: {"trained_on": data.clone().update({"n_id": torch.arange(300)})}, "all test"),
        (lambda data: {"trained_on": Data(n_id=torch.arange(9), num_nodes=9)}, "mini-batch"),
        (lambda data: {"threats": ["poisoning"]}, "comes trained"),
        (lambda data: {"threats": ["edge"]}, "edges"),
        (lambda data: {"threats": "edges"}, "a list"),
        (lambda data: {"threats": ["edges"], "attacks": FLIPS}, "one of them"),
        (lambda data: {"controls": {"GCN": GCN}}, "is taken"),
        (lambda data: {"controls": {"mine": Net(16, 2)}}, "comes trained"),
    ],
)
def test_bad_arguments_are_refused(arguments, message, data, gcn):
    with pytest.raises(SettingError, match=message):
        package.audit(gcn, data, **arguments(data))


def test_a_second_model_pays_only_for_itself(data, gcn, monkeypatch):
    first = edges(gcn, data)
    monkeypatch.setattr(AuditedEvasion, "with_model", None)
    second = edges(Net(16, int(data.y.max()) + 1), data)
    assert second.control_scores == first.control_scores


@pytest.mark.whole_controls
def test_the_gcn_is_chosen_under_attack_without_a_test_label(data, monkeypatch, tmp_path):
    good, crippled = controls.GRID[0], controls.Setting(16, 0.5, 10)
    monkeypatch.setattr(controls, "GRID", (crippled, good))
    monkeypatch.setattr(controls, "TRAINING", replace(controls.TRAINING, epochs=30))
    monkeypatch.setattr(plan, "SEEDS", 2)
    monkeypatch.setattr(plan, "default_attacks", lambda *_: [replace(FLIPS[0], rate=0.01)])
    seen, score = [], controls._score
    monkeypatch.setattr(controls, "_score", lambda *x: seen.append(x[1].dataset) or score(*x))
    runs = package.audit(GCN, data, attacks=FLIPS, epochs=2).runs
    assert set(runs["perturbation.control"][runs.model == "gcn"]) == {str(good)}
    assert len(seen) == 2
    assert (seen[0].labels[data.test_mask] == -1).all()
    assert data.val_mask[seen[0].split.test].all()


def test_the_page_shows_what_the_attack_did(data):
    training, held = package.holdout(data)
    model = package.train(Net, training, epochs=30)
    audit = package.audit(model, held, trained_on=training, attacks=FLIPS, controls={"Rival": GCN})
    blocks = blocks_of(pages([audit._evidence], [], None))
    tables = {x.title.partition(": ")[2]: x.rows for x in blocks if isinstance(x, Table)}
    assert {row[2] for row in tables["outcomes"]} == {"GCN", "Rival"}

    result = package.attack(model, held, FLIPS[0])
    before, after = ({*map(tuple, x.edge_index.T.tolist())} for x in (held, result.data))
    across = sum(bool(data.y[u] != data.y[v]) for u, v in after - before) / 2
    changes = dict(tables["what the attacks on Net changed"])
    assert float(changes["Edges added between two classes"]) == across
    nodes = result.nodes.query("clean_prediction == label")
    fell = (nodes.prediction != nodes.label).groupby(nodes.label).agg(["mean", "size"])
    by_class = [row[2] for row in tables["which targets of Net fell"] if row[0] == "Class"]
    assert by_class == [f"{100 * x:.0f}% of {n:.0f}" for x, n in fell.to_numpy()]

    (figure,) = (x for x in blocks if isinstance(x, Figure) and x.name.endswith("-node"))
    figure.draw(canvas := matplotlib.figure.Figure())
    node = int(canvas.axes[0].get_title().split()[2])
    assert node in set(nodes.node[nodes.prediction != nodes.label])
    drawn = [{int(x.get_text()) for x in axes.texts} for axes in canvas.axes]
    assert drawn == [{v for u, v in x if u == node} for x in (before, before | after)]


def test_the_command_line_has_the_same_plan_and_outcomes(
    data, fgnn, output_dir, monkeypatch, tmp_path, brief_attacks
):
    usual = plan.default_attacks
    monkeypatch.setattr(plan, "POISON_STEPS", 1)
    monkeypatch.setattr(
        plan, "default_attacks", lambda x, y: FLIPS if x == "edges" else usual(x, y)
    )
    monkeypatch.setitem(sys.modules, "audited", sys.modules[__name__])
    model = "model=custom model._target_=audited.Net train.epochs=20"
    done = fgnn(f"{SMALL} {model} seed=0,1 threats=edges,poisoning")
    assert (done.status, "expect roughly" in done.err) == (0, True), done.err
    audit = package.audit(Net, data, threats=["edges", "poisoning"], seeds=[0, 1], epochs=20)

    def planned(results):
        parts = [(x["config"], x["threat"]) for x in results]
        return sorted((x["protocol"]["role"], x["seed"], json.dumps(y)) for x, y in parts)

    assert planned(done.results) == planned(audit.results)
    poisoned = [x["config"] for x in done.results if x["threat"]["stage"] == "poisoning"]
    assert {x["attack"]["name"] for x in poisoned} == {"none", "meta_pgd", "prbcd"}
    export = tmp_path / "runs.csv"
    assert fgnn("report", output_dir, "--out", export).status == 0
    (stored,), (read,) = (
        json.loads(fgnn("report --format json", x).out) for x in (output_dir, export)
    )
    assert stored == read
    assert (stored["model"], list(stored["outcomes"])) == ("Net", ["edges", "poisoning"])
    assert stored["outcomes"]["edges"]["scores"] == pytest.approx(
        audit.outcomes["edges"].scores, abs=8
    )
    assert "custom" not in done.out.partition("Command:")[0]
    assert "which targets of Net fell" in done.out


def test_a_command_line_keeps_its_settings_from_the_controls(fgnn):
    own = "model=gcn model.hidden=8 train.lr=0.5 defense=jaccard controls=sage"
    lines = fgnn(f"{SMALL} {own} threats=edges seed=0,1 dry_run=true").out.splitlines()
    for line in lines:
        assert all((x in line) == ("role=audited" in line) for x in own.split()[1:4])
    assert sum("model=sage" in x for x in lines) == sum("role=gcn" in x for x in lines) > 0


@pytest.mark.parametrize(("protocol", "exposure"), [("evasion", "trained"), ("holdout", None)])
def test_a_checkpoint_is_one_training(protocol, exposure, fgnn, output_dir):
    model = "dataset.nodes=300 dataset.features=16 model=gcn"
    fgnn(f"run {model} protocol={protocol} seed=2 train.epochs=20 save.model=true")
    (file,) = output_dir.rglob("model.pt")
    done = fgnn(f"run +sweeps=audit {model} {QUICK} model.checkpoint={file}")
    runs = [x for x in done.results if x["config"]["protocol"]["name"] == "audit"]
    own = [x for x in runs if x["config"]["model"]["checkpoint"]]
    assert len({x["config"]["seed"] for x in own}) == 1
    assert [x["perturbation"].get("exposure") for x in own] == [exposure] * 2
    assert len({x["provenance"]["fingerprints"]["split"] for x in runs}) == 1
    assert len({x["config"]["seed"] for x in runs}) == plan.SEEDS


def test_the_plan_fits_a_graph_with_many_edges():
    """Each attack's block has to grow with its budget."""
    dense = from_data(package.load_dataset("synthetic", nodes=3000, features=4, edges=270_000))
    for trial in plan.default_trials(None, dense, is_trained=False):
        held = AuditedEvasion().draw(dense, 0) if trial.stage == "evasion" else dense
        target = package.attacks.target.Target.of(held, with_test_labels=True)
        assert trial.attack.threat_model(target).budget > 0
        trial.attack.resolve_settings(target)
