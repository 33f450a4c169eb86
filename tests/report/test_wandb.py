import json
import subprocess
import sys
from unittest.mock import MagicMock

import pytest

from fgnn.cli.dashboard import workspace
from fgnn.results.settings import flatten

SWEEP = (
    "run -m dataset.nodes=200 train.epochs=2 kernels=portable device=cpu attack=random "
    "attack.rate=0,0.1 solver.beta=0.4,0.8"
)


def test_the_dashboard_reads_what_runs_and_reports_log(tmp_path, monkeypatch):
    monkeypatch.delenv("WANDB_MODE")  # nobody is logged in, so both log offline
    monkeypatch.setenv("WANDB_DATA_DIR", str(tmp_path))
    script = f"from fgnn.cli import main; main({SWEEP.split()}); exit(main(['report', '--wandb']))"
    subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, stdin=subprocess.DEVNULL, check=True
    )
    *_, last_run, report = sorted(
        tmp_path.glob("outputs/wandb/offline-run-*/*.wandb"), key=lambda x: x.stat().st_mtime_ns
    )
    leet = [sys.executable, "-m", "wandb", "leet", "summary"]
    run = json.loads(subprocess.check_output([*leet, last_run]))
    assert len(list(report.parent.glob("files/media/images/plots/*.png"))) == 2
    assert list(report.parent.glob("files/media/table/tables/*.json"))

    view = workspace("project", "entity")
    assert view._to_model().spec.model_dump_json()
    means, points, curves = (section.panels for section in view.sections)
    results = [json.loads(x.read_text()) for x in tmp_path.rglob("result.json")]
    for chart, key in zip(means, ["attack.rate", "solver.beta"], strict=True):
        name = chart.query["summaryTable"]["tableKey"]
        (path,) = report.parent.glob(f"files/media/table/{name}_*.json")
        table = json.loads(path.read_text())
        x, y, line = (table["columns"].index(chart.chart_fields[k]) for k in ("x", "y", "stroke"))
        assert sorted((row[x], row[y]) for row in table["data"]) == sorted(
            (flatten(result["config"])[key], result["metrics"]["test_acc"]) for result in results
        )
        assert len({row[line] for row in table["data"]}) == 2
    assert all(x.x.name in flatten(run["config"]) and x.y.name in run["summary"] for x in points)
    assert all({x.x, *x.y} <= run["history_keys"].keys() for x in curves)
    assert all(x.groupby.name in flatten(run["config"]) for x in curves)


def test_the_dashboard_is_saved_for_the_users_own_entity(record, fgnn, output_dir, monkeypatch):
    record(0.5)
    monkeypatch.setattr("wandb.login", lambda **_: True)
    monkeypatch.setattr("wandb.Api", lambda: MagicMock(default_entity="me"))
    monkeypatch.setattr(
        "wandb_workspaces.workspaces.Workspace.save",
        lambda view: MagicMock(url=f"{view.entity}/{view.project}"),
    )
    assert "Dashboard: me/mine" in fgnn("report --dashboard --project mine", output_dir).err


@pytest.mark.parametrize(("flag", "remedy"), [("--wandb", "Unset"), ("--dashboard", "wandb login")])
def test_without_wandb_the_table_is_still_shown(flag, remedy, record, fgnn, output_dir):
    record(0.5)
    done = fgnn("report", output_dir, flag)
    assert (done.status, "50.00" in done.out, remedy in done.err) == (1, True, True)
