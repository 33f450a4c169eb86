"""Every import, call, key and flag of the user pages works: today's, and those of the release."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from omegaconf import OmegaConf

from fgnn import cli
from fgnn.experiment.config.loader import Loader
from fgnn.results.settings import flatten
from fgnn.storage import ROOT
from tests.manual import FILES
from tests.shown import shown

RELEASED = json.loads((Path(__file__).parent / "fixtures/shown_at_e26ee11.json").read_text())
SHOWN = {kind: sorted({*found, *RELEASED[kind]}) for kind, found in shown(ROOT).items()}
# The changelog says what takes the place of each.
WITHDRAWN = [
    f"+sweeps=audit_{x}"
    for x in ("defenses", "poisoning", "poisoning_ensemble", "rivals", "winners")
]
OWN_FILES = "".join(text for name, text in FILES.items() if name.endswith(".yaml"))


def test_the_names_are_reached_from_a_bare_import():
    """In a new process, where nothing else has imported them."""
    script = "\n".join(["import fgnn", *SHOWN["names"]])
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {"fgnn.api.certify", "fgnn.analysis.drop_rate.drop_rates"} <= set(SHOWN["names"])


def test_some_component_has_each_key():
    known = set()
    for section in ("dataset", "model", "attack", "defense", "protocol"):
        for path in (ROOT / "conf" / section).glob("*.yaml"):
            config = OmegaConf.to_container(Loader().compose([f"{section}={path.stem}"]))
            known |= flatten(config).keys()
    unknown = [x for x in SHOWN["keys"] if x not in known]
    assert [x for x in unknown if f"\n{x.partition('.')[2]}: " not in OWN_FILES] == []
    assert len(SHOWN["keys"]) - len(unknown) > 80


@pytest.mark.parametrize("choice", SHOWN["choices"])
def test_a_choice_has_its_file(choice):
    group, name = choice.split("=")
    path = ROOT / ("sweeps" if group == "+sweeps" else f"conf/{group}") / f"{name}.yaml"
    if choice in WITHDRAWN:
        assert f"`{name}`" in (ROOT / "CHANGELOG.md").read_text()
    else:
        assert path.is_file() or f"my_conf/{group}/{name}.yaml" in FILES


@pytest.mark.parametrize("shown_flag", SHOWN["flags"])
def test_a_command_takes_its_flag(shown_flag, capsys):
    command, flag = shown_flag.split()
    with pytest.raises(SystemExit):
        cli.main([command, "--help"])
    assert flag in capsys.readouterr().out.replace("[", " ").replace("]", " ").split()
