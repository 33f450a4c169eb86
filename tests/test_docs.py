import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import yaml

import fgnn

ROOT = Path(__file__).parents[1]
README, MANUAL = ROOT / "README.md", sorted((ROOT / "docs").rglob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL]


def examples(page):
    return re.findall("```python\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.usefixtures("brief_attacks")
def test_the_readme_audits_a_trained_model(tmp_path, monkeypatch, capsys):
    """A small generated graph stands in for Cora."""
    data = fgnn.load_dataset("synthetic", nodes=100, features=16, signal=0.5)
    monkeypatch.setattr(fgnn, "load_dataset", {"cora": data}.get)
    monkeypatch.chdir(tmp_path)
    (code,), names = examples(README), {}
    exec(code, names)
    audit, data = names["audit"], names["data"]
    predicted = names["model"].eval()(data.x, data.edge_index).argmax(1)
    assert not any("trained" in x.why for x in audit.outcomes.values())
    worst = audit.table.groupby("threat").accuracy.min()
    assert worst["none"] == pytest.approx((predicted == data.y)[data.test_mask].double().mean())
    assert max(worst["edges"], worst["injection"]) < worst["none"]
    assert set(audit.runs.status) == {"ok"}
    assert audit.verdict in capsys.readouterr().out
    assert "<table" in (tmp_path / "audit.html").read_text()


def test_the_notebook_goes_from_a_model_to_a_verdict_and_a_plot(
    tmp_path, monkeypatch, capsys, brief_attacks
):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    names = runpy.run_path(str(ROOT / "examples/audit_pyg_model.py"))
    plt.close(names["figure"])
    audit, data = names["audit"], names["data"]
    curves = {line.get_label(): np.array(line.get_ydata()) for line in names["axes"].lines}
    is_right = names["model"](data.x, data.edge_index).argmax(1) == data.y
    assert curves["Net"][0] == pytest.approx(is_right[data.test_mask].double().mean())
    assert curves["Net"][0] > max(curves["Floor"][0], curves["Net"][-1])
    assert set(audit.runs.status) == {"ok"}
    lead = 100 * (curves["Net"] - curves["GCN"])[1:].mean()
    assert audit.outcomes["edges"].gap == pytest.approx(lead)
    assert audit.verdict in capsys.readouterr().out
    assert plt.imread(tmp_path / "audit.png").std() > 0


@pytest.mark.parametrize(
    "code", [pytest.param(code, id=page.stem) for page in MANUAL for code in examples(page)]
)
def test_python_examples_run(code):
    names = {}
    exec(code, names)
    assert any(getattr(x, "__module__", key).startswith("fgnn") for key, x in names.items())


def test_the_pages_that_the_code_names_exist():
    folders = "benchmarks", "conf", "examples", "fgnn", "hydra_plugins", "scripts", "sweeps"
    files = (x for y in folders for x in (ROOT / y).rglob("*") if x.suffix in (".py", ".yaml"))
    named = {page for x in files for page in re.findall(r"docs/[\w/-]+\.md", x.read_text())}
    assert "docs/audit.md" in named
    assert [page for page in named if not (ROOT / page).is_file()] == []


def test_the_citation_is_of_this_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == fgnn.__version__


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / path if path else page).read_text(errors="replace")  # or a picture
        headings = [
            re.sub(r"[^\w -]", "", x).lower().replace(" ", "-")
            for x in re.findall(r"^#+ (.*)", text, re.MULTILINE)
        ]
        assert anchor in ["", *headings]
