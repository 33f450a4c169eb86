import json
import subprocess
import sys
from pathlib import Path
from unittest.mock import MagicMock

import pytest
import yaml

from fgnn.results.settings import flatten
from fgnn.storage import ROOT

SMALL = "dataset.nodes=200 train.epochs=3 kernels=portable"


def leet(*arguments):
    """W&B's own reader of its offline files."""
    command = [sys.executable, "-m", "wandb", "leet", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_each_job_of_a_sweep_has_its_own_offline_run(output_dir, monkeypatch):
    monkeypatch.delenv("WANDB_MODE")  # so that `auto` finds that nobody is logged in
    sweep = (
        f"run +sweeps=quickstart {SMALL} model=gcn attack=random attack.rate=0.1 wandb.tags=[mine]"
    )
    command = [sys.executable, "-m", "fgnn", *sweep.split()]
    subprocess.run(command, cwd=output_dir.parent, stdin=subprocess.DEVNULL, check=True)
    results = [json.loads(path.read_text()) for path in output_dir.rglob("result.json")]
    by_id = {result["id"]: result for result in results}
    paths = list(output_dir.glob("wandb/offline-run-*/*.wandb"))
    assert len(paths) == len(by_id) == 2

    for path in paths:
        run = json.loads(leet("summary", path))
        result = by_id.pop(run["config"].pop("run_id"))
        assert run["config"] == result["config"]
        assert run["summary"]["test_acc"] == result["metrics"]["test_acc"]
        assert [run["history_keys"][key]["count"] for key in ("train/loss", "val/acc")] == [3, 3]
        assert (run["state"], run["exit_code"]) == ("finished", 0)
        assert {"gcn", "generated", "mine"} < set(run["tags"])
        records = map(json.loads, leet("inspect", "--json", path).splitlines())
        assert next(x["run"] for x in records if x["type"] == "run")["run_group"] == "quickstart"


@pytest.fixture
def wandb(monkeypatch):
    wandb = MagicMock()
    wandb.init.return_value.dir = str(Path("offline", "files"))
    wandb.init.return_value.url = "the address"
    monkeypatch.setitem(sys.modules, "wandb", wandb)
    monkeypatch.delenv("WANDB_MODE")
    return wandb


@pytest.mark.parametrize(
    ("mode", "logged_in", "used"),
    [
        ("auto", True, ["online"]),
        ("auto", False, ["offline"]),
        ("online", False, ["offline"]),
        ("offline", True, ["offline"]),
        ("disabled", True, []),
    ],
)
def test_modes_never_prompt(mode, logged_in, used, wandb, fgnn):
    wandb.login.return_value = logged_in
    done = fgnn(f"run {SMALL} wandb.mode={mode}")
    assert [call.kwargs["mode"] for call in wandb.init.call_args_list] == used
    assert all(call.kwargs["prompt"] is False for call in wandb.login.call_args_list)
    assert ("wandb login" in done.err) == (mode == "online")


def test_wandbs_variables_replace_our_defaults_but_not_the_users_keys(wandb, fgnn, monkeypatch):
    def logged(keys=""):
        fgnn(f"run {SMALL} model=mlp {keys}")
        return [wandb.init.call_args.kwargs[x] for x in ("project", "group", "tags")]

    assert logged() == ["fgnn", "synthetic", ["synthetic", "mlp", "poisoning", "generated"]]
    for name, value in {"PROJECT": "p", "RUN_GROUP": "g", "TAGS": "a,b"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    assert logged() == ["p", "g", ["a", "b"]]
    assert logged("wandb.project=q wandb.group=h wandb.tags=[c]") == ["q", "h", ["a", "b", "c"]]


def test_an_unreachable_server_falls_back_to_offline(wandb, fgnn):
    wandb.init.side_effect = [TimeoutError("no answer"), wandb.init.return_value]
    done = fgnn(f"run {SMALL}")
    assert (done.status, done.err.count("wandb sync")) == (0, 1)
    assert [call.kwargs["mode"] for call in wandb.init.call_args_list] == ["online", "offline"]


def test_the_jobs_of_another_sweeper_pay_for_an_outage_once(wandb, fgnn):
    wandb.init.side_effect = [TimeoutError("no answer"), *[wandb.init.return_value] * 2]
    fgnn(f"run -m {SMALL} seed=0,1 hydra/sweeper=basic")
    assert [x.kwargs["mode"] for x in wandb.init.call_args_list] == ["online", "offline", "offline"]


def test_ctrl_c_while_the_server_stalls_leaves_the_command_that_uploads_the_run(wandb, fgnn):
    wandb.init.return_value.finish.side_effect = KeyboardInterrupt
    done = fgnn(f"run {SMALL}")
    assert (done.status, done.result["status"], done.err.count("wandb sync")) == (130, "ok", 1)


@pytest.mark.parametrize("broken", ["init", "log", "summary.update", "finish"])
def test_a_failure_of_wandb_costs_no_result(broken, wandb, fgnn):
    owner = wandb if broken == "init" else wandb.init.return_value
    owner.configure_mock(**{f"{broken}.side_effect": OSError("broken")})
    done = fgnn(f"run {SMALL} wandb.mode=offline")
    assert (done.status, done.result["status"]) == (0, "ok")
    assert done.err.count("W&B failed") == 1


AGENT = yaml.safe_load((ROOT / "sweeps/wandb/agent.yaml").read_text())


def test_the_agents_command_runs_and_logs_its_validation_metric(wandb, fgnn):
    drawn = {"solver.beta": 0.3141592653589793, "solver.T": 6, "solver.step_size": 0.5}
    assert drawn.keys() == AGENT["parameters"].keys()
    environment, program, *words, last = AGENT["command"]
    assert (environment, program, last) == ("${env}", "${program}", "${args_no_hyphens}")
    words += [f"{key}={value}" for key, value in drawn.items()]
    done = fgnn(" ".join([*words, "dataset=synthetic", SMALL]))
    assert drawn.items() <= flatten(done.result["config"]).items()
    (logged,) = wandb.init.return_value.summary.update.call_args.args
    assert logged[AGENT["metric"]["name"]] == done.result["metrics"]["val_acc"]
    assert AGENT["metric"] == {"name": "val_acc", "goal": "maximize"}


def test_the_agent_draws_only_valid_settings():
    beta, times, steps = (AGENT["parameters"][f"solver.{x}"] for x in ("beta", "T", "step_size"))
    assert 0 < beta["min"] < beta["max"] <= 1
    assert all((T / step).is_integer() for T in times["values"] for step in steps["values"])
