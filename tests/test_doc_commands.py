"""Each page's commands, in order and in a small form.

test_own_parts.py has the other examples with a user's files, and
test_processes.py the launchers.
"""

import json
import re
import shlex
from pathlib import Path

import pytest

from fgnn import cli
from fgnn.attacks import surrogate
from fgnn.evaluation.auditing import plan
from fgnn.experiment.config import composer
from fgnn.experiment.sweep import auditing, grids
from fgnn.training.settings import Training
from tests.manual import DOCS, TASKS, working_in

ROOT = Path(__file__).parents[1]
ELSEWHERE = re.compile(r"my_|dataset=pyg|submitit|laptop/|--dashboard|--wandb|output_dir=kept")
SMALL = {"train": {"epochs": 2}, "attack": {"steps": 1, "iterations": 1}, "defense": {"steps": 1}}
SMALL["attack"]["rounds"] = 1
SMALL["protocol"] = {"sizes": [0.1], "rates": [0.1], "orders": []}


def commands(page):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL))
    lines = re.findall(r"^(?:python run.py|fgnn) .*", blocks.replace("\\\n", " "), re.MULTILINE)
    lines = (x for x in lines if page.name in TASKS or not ELSEWHERE.search(x))
    lines = (x.replace("python run.py", "fgnn run") for x in lines)
    return [
        [x for x in shlex.split(line, comments=True)[1:] if "launcher" not in x] for line in lines
    ]


PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
PAGES = [x for x in PAGES if commands(x) and x.name not in TASKS]
EXPAND, STEPS = grids.expand, plan.steps


@pytest.fixture(autouse=True)
def small(monkeypatch, tmp_path):
    """A sweep keeps two runs of different settings, and every loop is cut short."""
    resolve = composer.resolve

    def two_runs(*arguments):
        first, *rest = EXPAND(*arguments)
        differs = (x for x in rest if not all("seed=" in y for y in set(x) - set(first)))
        return [first, next(differs, first)]

    def shrunk(*arguments):
        config = resolve(*arguments)
        for section, values in SMALL.items():
            config[section] |= {key: x for key, x in values.items() if key in config[section]}
        if config["attack"]["source"] == "compute":
            config["attack"]["rate"] = 0.0002
        return config

    monkeypatch.setattr(grids, "expand", two_runs)
    monkeypatch.setattr(auditing, "expand_grids", EXPAND)  # `plan.steps` shortens an audit
    monkeypatch.setattr(plan, "steps", lambda *arguments: list(STEPS(*arguments))[:1])
    monkeypatch.setattr(composer, "resolve", shrunk)
    monkeypatch.setattr(surrogate, "INDUCTIVE", Training(2))
    monkeypatch.chdir(tmp_path)


@pytest.mark.real_data
@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_commands_run(page, tmp_path, capsys, brief_attacks):
    (tmp_path / "docs/results").mkdir(parents=True)
    for table in re.findall(r"docs/results/\w+\.csv", page.read_text()):
        (tmp_path / table).write_bytes((ROOT / table).read_bytes())
    sweep = "run +sweeps=table1 dataset=cora model=gcn,f_grand attack.rate=0.25".split()
    first = [sweep] if page.name == "reports.md" else []
    for words in first + commands(page):
        assert cli.main(words) == 0, f"{shlex.join(words)}\n{capsys.readouterr().err}"
    assert list(tmp_path.rglob("result.json"))


@pytest.fixture
def follow(brief_attacks, monkeypatch, tmp_path, capsys):
    """Follows a task's page from top to bottom. A sweep keeps its first run and its last."""

    def first_and_last(*arguments):
        first, *_, last = EXPAND(*arguments)
        return [first, last]

    def run(name):
        printed = ""
        for words in commands(DOCS / name):
            status, streams = cli.main(words), capsys.readouterr()
            assert status == 0, f"{shlex.join(words)}\n{streams.err}"
            printed += streams.out + streams.err
        results = [json.loads(x.read_text()) for x in tmp_path.rglob("result.json")]
        assert {x["status"] for x in results} == {"ok"}
        parts = "model", "defense", "attack"
        return printed, {tuple(x["config"][key]["name"] for key in parts) for x in results}

    monkeypatch.setattr(grids, "expand", first_and_last)
    with working_in(tmp_path):
        yield run


@pytest.mark.real_data
def test_the_task_of_auditing_a_model(follow, tmp_path):
    _, runs = follow("audit-your-model.md")
    assert {("custom", "none", "none"), ("custom", "none", "worst_case")} <= runs
    assert "Audit on cora" in (tmp_path / "audit.html").read_text()


@pytest.mark.real_data
def test_the_task_of_adding_a_defence(follow):
    _, runs = follow("add-your-defence.md")
    assert {("gcn", "jaccard+rewire", "worst_case"), ("gcn", "rewire", "none")} <= runs


def test_the_task_of_loading_a_graph(follow):
    printed, runs = follow("load-your-graph.md")
    (shown,) = re.findall("```text\n(.*?)```", (DOCS / "load-your-graph.md").read_text(), re.DOTALL)
    assert shown in printed
    assert "| people " in printed
    assert ("mlp", "none", "metattack") in runs


@pytest.mark.real_data
def test_the_task_of_rerunning_a_table(follow, tmp_path):
    printed, runs = follow("rerun-a-table.md")
    assert {("f_grand", "none", "metattack"), ("gcn", "none", "metattack")} <= runs
    assert re.search(r"\| +paper", printed), printed
    assert "F-GRAND" in (tmp_path / "table1.tex").read_text()
