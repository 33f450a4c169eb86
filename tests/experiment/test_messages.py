"""What a first-time user reads."""

import re

import pytest

from fgnn import cli
from fgnn.storage import ROOT

RUN = "run dataset.nodes=200 model=gcn train.epochs=2"


def test_the_summary_names_the_defence_with_its_settings(fgnn):
    out = fgnn(f"{RUN} defense=jaccard+svd defense.svd.rank=5").out
    assert re.search(r"^defence +jaccard\+svd, jaccard.threshold .*svd.rank 5", out, re.MULTILINE)


def test_the_progress_line_shows_the_swept_values(fgnn):
    err = fgnn(f"{RUN} -m model.hidden=4,8 train.lr=0.02").err
    assert "[1/2] synthetic gcn seed=0 model.hidden=4 (generated graph): test" in err
    assert "[2/2] synthetic gcn seed=0 model.hidden=8 (generated graph): test" in err


def test_help_lists_every_sweep_with_its_title(capsys):
    with pytest.raises(SystemExit):
        cli.main(["run", "--help"])
    out = capsys.readouterr().out
    assert all(f"\n{path.stem} " in out for path in (ROOT / "sweeps").glob("*.yaml"))
    assert re.search(r"^table1 +Table 1: accuracy under Metattack$", out, re.MULTILINE)
