"""`make docs`, which has installed MkDocs before `make test` gets here."""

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
