"""The manual's threat model, which is one Python file and one YAML file."""

import importlib
import sys

import pytest

import fgnn as package
from fgnn.errors import ThreatModelError
from fgnn.models import GCN
from tests.manual import working_in

RUN = "run --config-dir my_conf dataset.nodes=120 dataset.features=16 train.epochs=20"
ATTACKER = "sees the victim, knows the test labels, acts after training"


@pytest.fixture(autouse=True)
def folder(tmp_path):
    with working_in(tmp_path):
        sys.path.append(str(tmp_path))
        yield


def test_it_runs_and_is_stored(fgnn):
    done = fgnn(f"{RUN} model=mlp attack=blank")
    assert done.result["threat"] == {
        **{"kind": "blanking", "setting": "count", "budget": 20, "unit": "nodes blanked"},
        **{"changes": "features", "constraints": {}, "stage": "evasion", "access": "white-box"},
        **{"adaptive": True, "knows_labels": True},
    }
    assert done.result["metrics"]["test_acc"] < done.result["metrics"]["clean_test_acc"]
    assert "blank, evasion, 20 nodes blanked: 20 of a budget of 20" in done.out
    assert ATTACKER in done.out
    assert "no floor under this attack" in done.out


def test_it_is_tabulated_plotted_and_exported(fgnn, output_dir, tmp_path):
    table = fgnn(f"{RUN} -m model=gcn,mlp attack=blank attack.count=0,10,40 seed=0,1").out
    rows = [[x.strip() for x in line.split("|")[1:4]] for line in table.splitlines()]
    assert ["dataset", "attack", "count"] in rows
    assert [row[2] for row in rows if row[1:] and row[1].startswith("blank")][:3] == [
        "0",
        "10",
        "40",
    ]
    assert f"Attacker (blank): {ATTACKER}" in " ".join(table.split())
    assert "It is no floor" in " ".join(table.split())
    fgnn("report", output_dir, "--out", tmp_path / "runs.csv")
    assert fgnn("report", tmp_path / "runs.csv").out == fgnn("report", output_dir).out
    assert "against attack.count" in fgnn("report", output_dir, "--format", "html").out
    assert "40 nodes blanked" in fgnn("table", output_dir).out


def test_an_audit_judges_by_it():
    attack = importlib.import_module("my_threat").BlankWeakest
    data = package.load_dataset("synthetic", nodes=120, features=16)
    audit = package.audit(
        GCN, data, attacks=[attack(count=x) for x in (5, 30)], seeds=[0], epochs=20
    )
    assert set(zip(audit.table.threat, audit.table.budget, strict=True)) == {
        *[("none", 0), ("blanking", 5), ("blanking", 30)]
    }
    assert "Blanking:" in audit.verdict
    assert "30 nodes blanked" in audit.to_html()
    assert "The worst case (blanking)" in audit.to_html()


def test_its_check_stops_an_attack_that_overspends():
    class Greedy(importlib.import_module("my_threat").BlankWeakest):
        def __call__(self, target, rng):
            return target.split.test

    data = package.load_dataset("synthetic", nodes=120, features=16)
    with pytest.raises(ThreatModelError, match="nodes of 20"):
        package.attack(GCN, data, Greedy(), epochs=2)
