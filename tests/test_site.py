"""`make docs`, which has installed MkDocs before `make test` gets here."""

import dataclasses
import html
import inspect
import json
import re
import shutil
import subprocess
import sys

import pytest

from fgnn import api, attacks, defenses, models
from fgnn.storage import ROOT

pytest.importorskip("mkdocstrings")


def build(root, site):
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", site]
    return subprocess.run(command, cwd=root, capture_output=True, text=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    done = build(ROOT, folder)
    assert done.returncode == 0, done.stderr
    return folder


def test_the_reference_has_the_public_names_and_their_inherited_settings(site):
    index = json.loads((site / "search/search_index.json").read_text())["docs"]
    entries = {x["location"].partition("#")[2]: x["text"] for x in index}
    for package in (api, attacks, defenses, models):
        assert [x for x in package.__all__ if f"{package.__name__}.{x}" not in entries] == []
    words = re.sub(r"<.*?>", " ", entries["fgnn.attacks.PRBCD"]).split()
    assert "white_box bool Whether the model is the victim itself" in " ".join(words)


@pytest.mark.parametrize("package", [attacks, defenses], ids=["attacks", "defenses"])
def test_the_reference_describes_each_setting_and_gives_its_real_default(package, site):
    """The site reads the source, and works out for itself what a dataclass inherits."""
    page = (site / f"docs/api/{package.__name__.partition('.')[2]}.html").read_text()
    parts = dict(re.findall(r'<h2 id="[\w.]+\.(\w+)"(.*?)(?=<h2|\Z)', page, re.DOTALL))
    for name in package.__all__:
        kind = getattr(package, name)
        if dataclasses.is_dataclass(kind) and kind.__module__.startswith(package.__name__):
            table = parts[name].partition("Settings:")[2].partition("</table>")[0]
            cells = re.findall("<td>(.*?)</td>", table, re.DOTALL)
            cells = [html.unescape(re.sub("<.*?>", "", x, flags=re.DOTALL)).strip() for x in cells]
            real = {
                x.name: "required" if x.default is x.empty else repr(x.default)
                for x in inspect.signature(kind).parameters.values()
            }
            assert dict(zip(cells[::4], cells[3::4], strict=True)) == real, name
            assert all(cells[2::4]), name


def test_a_broken_link_or_anchor_and_an_unlisted_page_fail_the_build(tmp_path):
    root = tmp_path / "project"
    shutil.copytree(ROOT / "scripts", root / "scripts")
    settings = (ROOT / "mkdocs.yml").read_text().partition("\nnav:")[0]
    (root / "mkdocs.yml").write_text(f"{settings}\nnav: [README.md, docs/page.md]\n")
    (root / "docs").mkdir()
    (root / "docs/page.md").write_text("# A page\n\n[Home](../README.md)\n")
    (root / "README.md").write_text("[Whole](docs/page.md#a-page)\n")
    assert build(root, tmp_path / "site").returncode == 0

    (root / "README.md").write_text("[One](docs/absent.md), [two](docs/page.md#absent)\n")
    (root / "docs/unlisted.md").write_text("# Unlisted\n")
    done = build(root, tmp_path / "site")
    assert (done.returncode, "3 warnings" in done.stdout + done.stderr) == (1, True)
