import json

import matplotlib.figure
import pytest

from fgnn.report.document import Figure, Table, blocks_of
from fgnn.report.sections import make_report
from fgnn.report.study import find_studies
from fgnn.results import format1, settings, store
from fgnn.results.collect import collect

_KNOWN_BEFOREHAND = ("id", "config", "threat", "task", "provenance")


@pytest.fixture
def record(output_dir):
    """Stores a made-up result. Keywords change settings, with __ for the dot."""

    def write(accuracy, status="ok", data="d", split="s", metrics=None, curves=None, **changes):
        perturbation = changes.pop("perturbation", {})
        code = changes.pop("code", {"model": "v1"})
        config = {
            "dataset": {"name": "cora", "split_seed": None},
            "protocol": {"name": "poisoning"},
            "attack": {"name": "metattack", "rate": 0.25, "seed": None},
            "defense": {"name": "none"},
            "model": {"name": "f_grand"},
            "solver": {"beta": 0.6},
            "train": {"epochs": 800},
            "seed": changes.pop("seed", 0),
            "output_dir": str(output_dir),
        }
        for key, value in changes.items():
            section, name = key.split("__", 1)
            config[section][name] = value
        fingerprints = {"data": data, "split": split}
        result = {
            "id": settings.run_id(config, fingerprints),
            "status": status,
            "config": config,
            "metrics": ({"test_acc": accuracy} if status == "ok" else {}) | (metrics or {}),
            "curves": curves or {},
            "perturbation": perturbation,
            "warnings": list(perturbation.get("flags", {}).values()),
            "provenance": {"fingerprints": fingerprints, "generated": False, "code": code},
        }
        return store.write_result(format1.completed(result))  # which tells its threat

    return write


@pytest.fixture
def sweep(output_dir):
    """Stores a manifest that expects the results at `paths`, or else all that are stored."""

    def write(name, paths=None, **described):
        runs = [json.loads(x.read_text()) for x in paths or output_dir.rglob("result.json")]
        runs = [{key: run[key] for key in _KNOWN_BEFOREHAND} for run in runs]
        plain = {"title": None, "paper_table": None, "metric": "test_acc", "arguments": []}
        store.write_manifest(output_dir, plain | {"name": name, "runs": runs} | described)

    return write


@pytest.fixture
def tables(output_dir):
    def make():
        report = make_report(find_studies(*collect([output_dir])))
        return [block for block in blocks_of(report) if isinstance(block, Table)]

    return make


@pytest.fixture
def plots(output_dir):
    """Draws the report's figures, and gives the panels of each by its name and their titles."""

    def draw():
        drawn = {}
        for block in blocks_of(make_report(find_studies(*collect([output_dir])))):
            if isinstance(block, Figure):
                block.draw(canvas := matplotlib.figure.Figure())
                drawn[block.name] = {axes.get_title(): axes for axes in canvas.axes}
        return drawn

    return draw
