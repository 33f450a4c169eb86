"""Graphs on the command line, in sweeps and in the audit."""

import pytest
import torch
from torch_geometric.data import Batch
from torch_geometric.nn import global_add_pool

import fgnn as library
from fgnn.attacks import WorstCase
from fgnn.data.synthetic_graphs import generate
from fgnn.models import GCN, GIN
from tests.graphs.helpers import Net

DATA = "dataset=synthetic_graphs dataset.graphs=120 dataset.nodes=6"
RUN = f"run {DATA} train.epochs=4"
ATTACK = "attack=worst_case attack.flips"


@pytest.mark.parametrize(("name", "model"), [("gin", GIN), ("gcn", GCN)])
def test_the_command_line_agrees_with_python_and_saves_its_model(
    name, model, fgnn, molecules, output_dir
):
    done = fgnn(f"{RUN} model={name} {ATTACK}=2 attack.connected=true save.model=true")
    attack, result = WorstCase(flips=2, connected=True), done.result
    expected = library.attack(model, molecules, attack, epochs=4)
    assert result["metrics"]["test_acc"] == expected.accuracy
    assert (
        result["curves"]["graph_fewest_flips"] == expected.graphs.fewest_flips.fillna(-1).tolist()
    )
    assert result["task"]["name"] == "graphs"
    assert result["threat"] == expected.threat
    assert (result["threat"]["unit"], result["config"]["attack"]["target_nodes"]) == (
        "flips in each graph",
        None,
    )
    assert "exact" in done.out
    assert "floor" in done.out
    path = next(output_dir.rglob("model.pt"))
    answers = library.load_model(path)(Batch.from_data_list(expected.data)).argmax(1)
    assert answers.tolist() == expected.graphs.prediction.tolist()
    again = fgnn(
        f"run {DATA} model={name} {ATTACK}=2 attack.connected=true model.checkpoint={path}"
    )
    assert [x["metrics"]["test_acc"] for x in again.results] == [expected.accuracy] * 2


def test_a_sweep_resumes_and_its_export_gives_the_same_report(fgnn, output_dir, tmp_path):
    sweep = f"run -m {DATA} train.epochs=2 model=gin defense=none,hash_vote {ATTACK}=2,1"
    first = fgnn(sweep)
    assert [x["status"] for x in first.results] == ["ok"] * 4
    assert fgnn(sweep).results == first.results
    voted = [x["metrics"] for x in first.results if x["config"]["defense"]["name"] == "hash_vote"]
    assert all(x["certified_test_acc"] <= x["test_acc"] for x in voted)
    export = tmp_path / "runs.csv"
    assert fgnn(f"report {output_dir} --format csv --out {export}").status == 0
    reports = [fgnn(f"report {x} --format md").out for x in (output_dir, export)]
    assert reports[0] == reports[1]
    assert "GIN + hash_vote" in reports[0]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("attack=prbcd", "attack=prbcd attacks the nodes of one graph"),
        ("attack=metattack", "attack=metattack attacks the nodes of one graph"),
        ("attack=nettack", "attack=nettack attacks the nodes of one graph"),
        ("attack=bit_flips", "attacks the nodes of one graph"),
        ("attack=worst_injection", "attacks the nodes of one graph"),
        (f"{ATTACK}=1 protocol=poisoning", "does not poison"),
        ("defense=smoothing", "defense=smoothing defends the nodes"),
        ("defense=svd", "defense=svd defends the nodes"),
        ("protocol=gosch", "hides nodes of one graph"),
        ("model=taught_mlp", "use the plain MLP"),
        ("save.graph=true", "stores one graph"),
    ],
)
def test_what_is_for_nodes_is_refused_before_training(more, message, fgnn):
    done = fgnn(f"{RUN} {more}")
    assert (done.status, done.results) == (1, [])
    assert message in done.err


def test_a_users_own_model_runs_from_the_command_line(fgnn):
    model = "model=custom model._target_=tests.graphs.helpers.Net"
    done = fgnn(f"{RUN} {model} attack=random attack.rate=0.5 protocol=evasion")
    assert done.result["perturbation"]["spent"] == done.result["perturbation"]["budget"] > 0


def test_the_audits_page_draws_turned_graphs(fgnn, output_dir, tmp_path):
    done = fgnn(f"run +sweeps=audit {DATA} model=gin train.epochs=8 seed=0,1")
    assert {x["status"] for x in done.results} == {"ok"}
    assert {x["threat"]["kind"] for x in done.results} == {"none", "edges", "features"}
    graphs, page = generate(120, 6).graph, tmp_path / "audit.html"
    for result in (x for x in done.results if x["threat"]["kind"] == "edges"):
        names = "graph", "first", "second", "change"
        rows = list(zip(*(result["curves"].get(f"turned_{x}", []) for x in names), strict=True))
        for item in {row[0] for row in rows}:
            edges = [row[1:] for row in rows if row[0] == item and row[1] != row[2]]
            clean = graphs.take(torch.tensor([item])).links.T.tolist()
            assert sorted([i, j] for i, j, change in edges if change < 1) == clean
            assert sum(change != 0 for *_, change in edges) == 1
    fgnn(f"report {output_dir} --out {page}")
    assert "Turned graphs, for GIN under edges, 1 flip in each graph" in page.read_text()


def test_only_a_model_that_has_not_seen_the_test_graphs_can_be_more(net):
    molecules = library.load_dataset("synthetic_graphs", graphs=120)  # too large to repeat

    def reasons(*given, **options):
        return set(
            " ".join(
                library.audit(net, *given, threats=["edges"], **options).frame.exposure
            ).split()
        )

    training, test = library.holdout(molecules)
    assert reasons(molecules) == {"trained"}
    assert reasons(test, trained_on=training) == set()
    renumbered = [x.subgraph(torch.randperm(x.num_nodes)) for x in training[:12]]
    assert reasons((training[:90], training[90:], renumbered)) == {"copies"}


class Informed(Net):
    def forward(self, x, edge_index, batch, hint):
        return super().forward(x, edge_index, batch) + hint


def test_a_model_that_reads_what_no_attack_changes_cannot_be_more(molecules):
    graphs = [x.clone().update({"hint": 9 * torch.eye(2)[x.y]}) for x in molecules]
    audit = library.audit(Informed, graphs, threats=["edges"], seeds=[0, 1], epochs=2)
    assert audit.outcomes["edges"].outcome != "more"
    assert "attribute" in audit.outcomes["edges"].why


class Peeking(Net):
    def forward(self, x, edge_index, batch, edge_attr):
        hint = global_add_pool(edge_attr, batch[edge_index[0]])
        return super().forward(x, edge_index, batch).tanh() + hint


def test_a_label_on_the_edges_wins_nothing_as_the_control_reads_it_too(molecules):
    graphs = [
        x.clone().update({"edge_attr": torch.eye(2)[x.y].repeat(x.num_edges, 1)}) for x in molecules
    ]
    audit = library.audit(Peeking, graphs, threats=["features"], seeds=[0, 1], epochs=1)
    outcome = audit.outcomes["features"]
    assert outcome.scores[1] == outcome.control_scores[1] == 100
    assert outcome.outcome != "more"
