"""One row for each run: for pandas, and whole enough to rebuild the report from."""

import csv
import io
import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fgnn.results.manifests import curve_names, merged
from fgnn.results.runs import natural
from fgnn.results.settings import result_settings, split_metrics
from fgnn.results.store import Manifest, Result

# The first columns, by the setting that each holds. Other settings keep their dotted keys.
COLUMNS = {
    "dataset.name": "dataset",
    "protocol.name": "protocol",
    "model.name": "model",
    "solver.beta": "beta",
    "solver.T": "T",
    "solver.step_size": "step_size",
    "attack.name": "attack",
    "attack.rate": "rate",
    "attack.white_box": "white_box",
    "defense.name": "defense",
    "seed": "seed",
    "attack.seed": "attack_seed",
    "dataset.split_seed": "split_seed",
}
PROVENANCE = ("generated", "commit", "device", "hardware", "kernels", "threads", "finished")
CODE = ("code", "user_code")  # the second is what format 1 had
# The entries of a perturbation or a threat that are written as JSON.
MAPPINGS = ("members", "flags", "wins", "target_ids", "constraints")
# A spreadsheet would run text that starts with one of these, so it gets an apostrophe in front.
FORMULA_STARTS = tuple("=+-@\t\r")

_FIRST = [*COLUMNS.values(), "status", "test_acc", "clean_test_acc", "val_acc", "sweep"]
# Every run of ST-SparseGCN has these curves, and only a sweep that tabulates them shows them.
_BULKY = ("active_share", "used_share")
_ORDER = ("dataset", "protocol", "model", "attack", "rate", "seed", "id")


def runs_csv(results: list[Result], manifests: Sequence[Manifest] = ()) -> str:
    """The CSV export. `results` may include a manifest's entries for runs that have none."""
    frame = export_frame(results, manifests).rename(columns=_as_text)
    # DataFrame.map would infer types, and so write whole numbers beside a gap as floats.
    frame[:] = np.frompyfunc(_as_text, 1, 1)(frame.to_numpy())
    return str(frame.to_csv(index=False, lineterminator="\n"))


def export_frame(results: list[Result], manifests: Sequence[Manifest] = ()) -> pd.DataFrame:
    """The export's rows, with Python's own values. Only a sweep's first row describes it."""
    parts, names = defaultdict(list), defaultdict(set)
    for manifest in (x for x in manifests if x["name"] is not None):
        parts[str(manifest["name"])].append(manifest)
        for run in manifest["runs"]:
            names[run["id"]].add(str(manifest["name"]))
    sweeps = {name: merged(each) for name, each in parts.items()}
    curves = {name: curve_names(split_metrics(x["metric"])) for name, x in sweeps.items()}

    # A leaderboard reads no target's own outcome, and those would be most of its file.
    boards = {name for name, x in sweeps.items() if x["report"].get("leaderboard")}
    on_boards = {run_id for run_id, own in names.items() if own <= boards}
    results = [x | {"curves": {}} if x["id"] in on_boards else x for x in results]
    rows = [_row(x, {curve for name in names[x["id"]] for curve in curves[name]}) for x in results]
    rows.sort(key=lambda row: [natural(str(row.get(key, ""))) for key in _ORDER])
    for row in rows:
        own = sorted(names[row["id"]])
        row["sweep"] = _joined(own)
        if new := [sweeps.pop(name) for name in own if name in sweeps]:
            row["sweep_info"] = json.dumps(new)
    frame = pd.DataFrame(rows, dtype=object)
    return frame.reindex(columns=_FIRST + sorted(set(frame) - set(_FIRST))).astype(object)


def _row(result: Result, curves: set[str]) -> dict[str, Any]:
    origin = result["provenance"]
    return (
        {COLUMNS.get(key, key): value for key, value in result_settings(result["config"]).items()}
        | {_metric_column(key): value for key, value in result.get("metrics", {}).items()}
        | {"id": result["id"], "status": result.get("status", "missing")}
        | {"error": result.get("error"), "warnings": " ".join(result.get("warnings", []))}
        | {key: origin.get(key) for key in PROVENANCE}
        | {f"{key}_fingerprint": value for key, value in origin["fingerprints"].items()}
        | {f"{x}.{key}": value for x in CODE for key, value in origin.get(x, {}).items()}
        | {f"task.{key}": value for key, value in result["task"].items()}
        | {
            f"threat.{key}": json.dumps(value) if key in MAPPINGS else value
            for key, value in result["threat"].items()
        }
        | {
            f"perturbation.{key}": json.dumps(value) if key in MAPPINGS else value
            for key, value in result.get("perturbation", {}).items()
        }
        | {
            f"curve.{name}": " ".join(map(str, points))
            for name, points in result.get("curves", {}).items()
            if name in curves or name not in _BULKY
        }
    )


def _metric_column(key: str) -> str:
    """A metric may be named like another column, as the learned `beta` is."""
    taken = {*COLUMNS.values(), *PROVENANCE, "id", "status", "error", "warnings", "sweep", "metric"}
    return f"metric.{key}" if key in taken or "." in key else key


def _joined(names: list[str]) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=";", lineterminator="").writerow(names)
    return text.getvalue()


def _as_text(value: Any) -> Any:
    risky = isinstance(value, str) and value.lstrip("'").startswith(FORMULA_STARTS)
    return f"'{value}" if risky else value
