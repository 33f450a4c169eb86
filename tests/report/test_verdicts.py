"""Verdicts on stored runs of the transductive protocol, and the command line's use of them."""

import json

import pytest

from fgnn.storage import ROOT


@pytest.fixture
def judge(record, sweep, fgnn, output_dir):
    """`fgnn report` on models that are 80% clean, and have a list of attacked accuracies."""

    def judged(*options, **attacked):
        for model, accuracies in attacked.items():
            for seed, accuracy in enumerate(accuracies):
                run = {"seed": seed, "model__name": model, "protocol__name": "evasion"}
                record(0.8, attack__name="none", attack__rate=None, **run)
                record(accuracy, attack__name="prbcd", attack__white_box=True, **run)
        sweep("audit")
        return fgnn("report", output_dir, *options)

    return judged


@pytest.mark.parametrize(
    ("mine", "outcome", "interval"),
    [
        ([0.7, 0.71, 0.72], "undecided", [18.52, 23.48]),
        ([0.3, 0.31, 0.32], "less", [-21.48, -16.52]),
        ([0.49, 0.5, 0.51], "same", [-2.48, 2.48]),
    ],
)
def test_the_older_protocol_can_show_all_but_a_lead(mine, outcome, interval, judge):
    (found,) = json.loads(judge("--format", "json", mine=mine, gcn=[0.5] * 3).out)
    edges = found["outcomes"]["edges"]
    assert (found["model"], edges["outcome"]) == ("mine", outcome)
    assert edges["interval"] == pytest.approx(interval, abs=0.01)
    assert ("protocol" in [x["code"] for x in edges["reasons"]]) == (outcome != "less")


def test_an_outcome_can_fail_the_command(judge, tmp_path):
    runs, file = {"mine": [0.3, 0.31, 0.32], "gcn": [0.5] * 3}, tmp_path / "verdict.json"
    done = judge("--fail-on", "less,undecided", "--out", file, **runs)
    assert (done.status, done.err.strip()) == (3, "mine on cora, edges: less.")
    assert json.loads(file.read_text())[0]["outcomes"]["edges"]["gap"] == pytest.approx(-19)
    assert judge("--fail-on", "same").status == 0
    assert "undecided" in judge("--fail-on", "worse").err


def test_a_check_without_an_audit_does_not_pass(fgnn, judge):
    done = fgnn("report", ROOT / "docs/results/table4.csv", "--fail-on", "less")
    assert (done.status, "no audit" in done.err) == (1, True)
    assert judge("--fail-on", "less", gcn=[0.5]).status == 1
