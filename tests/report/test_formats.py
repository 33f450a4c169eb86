import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import pytest

ODD = r"_a&b%$x^$#{~}\input<img src=x>|[1]--é图"


@pytest.fixture
def three_models(record, sweep):
    for name, accuracy in [("gcn", 0.6), ("mlp", 0.7), (ODD, 0.5)]:
        record(accuracy, model__name=name, dataset__name="[d]", metrics={"run_seconds": accuracy})
    record(None, "failed", dataset__name="[d]")
    sweep(f"../{ODD}", metric="test_acc,run_seconds", arguments=[f"model.name={ODD}"])


@pytest.mark.usefixtures("three_models")
def test_latex_marks_the_best_two(fgnn, output_dir):
    text = fgnn("report --format latex", output_dir).out
    assert r"1 failed & \underline{60.00} & \textbf{70.00} & 50.00 \\" in text
    assert r"\underline{600.00} & 700.00 & \textbf{500.00} \\" in text  # less time is better
    assert r"\input" not in text


@pytest.mark.usefixtures("three_models")
@pytest.mark.filterwarnings("ignore:Glyph")
def test_a_folder_gets_every_format_and_the_page_stands_alone(fgnn, output_dir, tmp_path):
    out = tmp_path / "my report"
    assert fgnn("report", output_dir, "--out", f"{out}/").status == 0
    assert sorted(x.suffix for x in out.glob("figures/*")) == [".pdf", ".pdf", ".png", ".png"]
    links = re.findall(r"\]\((.*png)\)", (out / "report.md").read_text())
    assert [(out / link).read_bytes()[:4] for link in links] == [b"\x89PNG"] * 2

    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((out / "report.html").read_text())
    addresses = [x[key] for _, x in tags for key in ("src", "href") if key in x]
    assert all(address.startswith(("data:", "#")) for address in addresses)
    assert [tag for tag, _ in tags].count("img") == 2
    assert {ODD, "1 failed", "70.00 (n=1)"} < set(texts)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex")
@pytest.mark.usefixtures("three_models")
@pytest.mark.filterwarnings("ignore:Glyph")
def test_latex_compiles(fgnn, output_dir, tmp_path):
    fgnn("report", output_dir, "--out", tmp_path / "a.tex", "--figures", tmp_path / "my plots")
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "a.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout.decode(errors="replace")


def test_printing_needs_no_slow_library_and_no_unicode_locale(record, output_dir, monkeypatch):
    record(0.5)
    record(0.5, seed=1)
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    script = (
        "import sys, fgnn.cli; fgnn.cli.main(sys.argv[1:]); "
        "print({'torch', 'wandb', 'matplotlib'} & sys.modules.keys())"
    )
    out = subprocess.check_output(
        [sys.executable, "-c", script, "report", output_dir], encoding="utf-8"
    )
    assert "50.00 ± 0.00" in out
    assert out.endswith("set()\n")
