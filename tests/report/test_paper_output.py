"""`fgnn table`, and the findings and contents of the HTML page."""

import csv
import io
import re
import shutil
import subprocess

import pytest
from scipy.stats import ttest_rel

SCORES = {"gcn": [0.5, 0.53, 0.51], "gat": [0.6, 0.55, 0.66], "mine": [0.62, 0.64, 0.63]}
ODD = r"=a&b%$_#{\input}<i>"


@pytest.fixture
def runs(record):
    for model, scores in SCORES.items():
        for seed, score in enumerate(scores):
            common = {"model__name": model, "seed": seed, "metrics": {"mlp_acc": 0.58}}
            record(score, **common)
            record(score + 0.2, attack__rate=0, **common)
            record(score + 0.1, dataset__name="citeseer", data="other", **common)


def paired(first, second):
    test = ttest_rel(*([100 * x for x in SCORES[name]] for name in (first, second)))
    low, high = test.confidence_interval()
    return (low + high) / 2, low, high


@pytest.mark.usefixtures("runs")
def test_models_are_chosen_named_marked_and_compared(fgnn, output_dir):
    def grid(*more):
        options = ["--models", "gcn", "GAT", "--ours", "mine", "--rename", "mine", ODD]
        done = fgnn("table", output_dir, *options, "--baseline", "gcn", "--format", "csv", *more)
        return list(csv.reader(io.StringIO(done.out)))

    gaps = ["'{:+.2f} [{:+.2f}, {:+.2f}] (n=3)".format(*paired(x, "gcn")) for x in ("gat", "mine")]
    means = ["51.33 ± 1.53 (n=3)", "60.33 ± 5.51 (n=3)", "63.00 ± 1.00 (n=3)"]
    across = grid()
    assert across[0] == ["Dataset", "Attack", "Budget", "GCN", "GAT", f"'{ODD} (ours)"]
    assert across[3:5] == [["Cora", "Metattack", "25%", *means], ["", "", "vs. GCN", "–", *gaps]]
    down = grid("--transpose")
    assert down[0] == ["Dataset", "Model", "Metattack 0%", "Metattack 25%"]
    assert [row[3] for row in down[1:6]] == [*means[:2], gaps[0], means[2], gaps[1]]
    assert down[6][:3] == ["Citeseer", "GCN", "–"]


@pytest.mark.usefixtures("runs")
def test_latex_has_a_caption_a_label_and_groups_and_compiles(fgnn, output_dir, tmp_path):
    options = ["--rename", "mine", ODD, "--caption", ODD, "--label", "tab:a", "--baseline", "gcn"]
    fgnn("table", output_dir, "--transpose", *options, "--out", tmp_path / "table.tex")
    text = (tmp_path / "table.tex").read_text()
    assert r"\label{tab:a}" in text
    assert r"\input" not in text
    assert re.findall(r"\\midrule\n(\w+)", text) == re.findall(r"\n(C\w+) &", text)
    assert re.findall(r"\n(C\w+) &", text) == ["Cora", "Citeseer"]
    assert text.count(r"\textbf") == 3
    assert "<i>" not in fgnn("table", output_dir, *options, "--format", "html").out
    if shutil.which("pdflatex"):
        paper = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        (tmp_path / "a.tex").write_text(paper + r"\input{table}\end{document}")
        command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "a.tex"]
        assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--models gcm", "'gcm' is none of these runs' models. Choose from: 'GAT', 'GCN (hidden"),
        ("--ours gcn", "fits several models"),
        ("--rename gat GCN(8) --rename gcn(hidden=8) GCN(8)", "no two the same"),
        ("--models gat --baseline gat", "needs another model"),
        ("--metric acc", "Choose from: test_acc"),
        ("--metric a@b", "Choose from: test_acc"),
        ("--dataset pubmed", "Choose from: cora"),
        ("--protocol evasion --protocol poisoning", "one protocol"),
        ("--label a}b", "letters, digits"),
        ("--out a.pdf", "--format"),
    ],
)
def test_a_bad_option_names_its_remedy(options, words, record, fgnn, output_dir):
    record(0.5, model__name="gat")
    record(0.5, model__name="gat", protocol__name="evasion")
    for hidden in (8, 16):
        record(0.5, model__name="gcn", model__hidden=hidden)
    done = fgnn(
        f"table {output_dir} {options}" + " --protocol poisoning" * ("--pro" not in options)
    )
    assert (done.status, done.out) == (1, "")
    assert words in done.err


def test_a_finding_claims_only_what_its_interval_supports(record, fgnn, output_dir):
    def add(model, seeds):
        for seed in seeds:
            record(SCORES[model][seed], model__name=model, seed=seed, metrics={"mlp_acc": 0.58})
        return fgnn("report", output_dir).out

    amount = "{:+.1f} points, 95% interval {:+.1f} to {:+.1f}, n=3".format
    add("mine", range(3))
    assert "Too few runs are paired" in add("gcn", [0])
    text = add("gcn", [1, 2])
    assert f"It is measurably ahead of GCN ({amount(*paired('mine', 'gcn'))})." in text
    assert "GCN is below the floor of 58.0%. The attack is not adaptive" in text
    assert f"not measurably ahead of GAT ({amount(*paired('mine', 'gat'))})." in add(
        "gat", range(3)
    )


def test_the_page_leads_with_findings_and_its_contents_lead_somewhere(record, fgnn, output_dir):
    record(0.5, model__name="gcn")
    record(0.6, model__name=ODD)
    page = fgnn("report --format html", output_dir).out
    assert page.index("has the highest mean") < page.index("<nav") < page.index("<table")
    assert set(re.findall(r'href="#(.*?)"', page)) <= set(re.findall(r' id="(.*?)"', page))
    assert "<i>" not in page


def test_a_sweep_over_settings_shows_the_validation_score_that_chose(record, tables):
    for beta, val, test in [(0.3, 0.8, 0.5), (0.6, 0.7, 0.9)]:
        record(test, solver__beta=beta, metrics={"val_acc": val})
    table = tables()[-1]
    assert table.header[3:5] == ["validation score", "second best"]
    assert table.rows[0][2:5] == ["solver.beta=0.3", "80.00", "70.00"]
