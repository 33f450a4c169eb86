"""The files under `output_dir`: one result for each run, one manifest for each sweep."""

import hashlib
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fgnn.console import say
from fgnn.errors import DataError
from fgnn.results import format1
from fgnn.results.settings import SECTIONS, Config, experiment_settings, locations, split_metrics
from fgnn.storage import write_text

FORMAT = 2
RESULT_NAME = "result.json"
SAVED = {"model": "model.pt", "graph": "graph.npz"}  # beside the result, if `save` asks for them
MANIFEST_SUFFIX = ".manifest.json"
THREAT_KEYS = {"kind", "setting", "budget", "unit", "changes", "stage", "access"}
THREAT_KEYS |= {"constraints", "adaptive", "knows_labels"}

Result = dict[str, Any]
Manifest = dict[str, Any]


class NewerFormatError(DataError):
    """The file is from a later fgnn, and must not be taken for a damaged one."""


def result_path(config: Config, run_id: str) -> Path:
    names = (str(config[section]["name"]) for section in ("dataset", "model", "attack"))
    return Path(str(config["output_dir"]), "runs", _slug(*names, run_id), RESULT_NAME)


def write_result(result: Result) -> Path:
    """A rerun that fails goes beside the finished result that it would have replaced."""
    path = set_aside_other_code(result)
    if result["status"] == "failed" and is_finished(path):
        path = path.with_name("failed-rerun.json")
    _write(path, result)
    return path


def set_aside_other_code(run: Result) -> Path:
    """The path for a `run`'s result. What other code has finished there gets a name of its own."""
    path = result_path(run["config"], run["id"])
    if is_finished(path) and not is_same_experiment(read_result(path), run):
        for file in filter(Path.exists, map(path.with_name, [*SAVED.values(), RESULT_NAME])):
            file.replace(file.with_stem("earlier-code"))
        say(f"note: the result of other code is now {path.with_stem('earlier-code')}")
    return path


def is_same_experiment(stored: Result, expected: Result) -> bool:
    """Whether two runs of one id have the same code, and had the same values for their defaults."""
    first, second = (experiment_settings(x["config"]) for x in (stored, expected))
    shared = (first.keys() & second.keys()) - {*locations(stored["config"])}
    has_same_code = stored["provenance"].get("code") == expected["provenance"]["code"]
    return has_same_code and all(first[key] == second[key] for key in shared)


def read_result(path: Path) -> Result:
    """A whole result of a known format, or a `DataError`."""
    return _read(path, _is_result)


def is_finished(path: Path) -> bool:
    """A diverged run is finished too: it would diverge again."""
    try:
        return bool(read_result(path)["status"] != "failed")
    except NewerFormatError:
        raise
    except DataError:
        return False


def write_manifest(output_dir: Path, manifest: Manifest) -> None:
    ids = " ".join(sorted(run["id"] for run in manifest["runs"]))
    name = _slug(manifest["name"] or "multirun", hashlib.sha256(ids.encode()).hexdigest()[:12])
    _write(output_dir / "sweeps" / f"{name}{MANIFEST_SUFFIX}", manifest)


def read_manifest(path: Path) -> Manifest:
    return _read(path, _is_manifest)


def _is_run(run: Result) -> bool:
    config = run["config"]
    named = all(isinstance(config[part]["name"], str) for part in ("dataset", "model", "attack"))
    has_origin = {"fingerprints", "generated"} <= run["provenance"].keys()
    known = has_origin and {*SECTIONS, "seed"} <= config.keys()
    has_threat = run["threat"].keys() >= THREAT_KEYS
    return named and known and has_threat and isinstance(run["id"], str)


def _is_result(result: Result) -> bool:
    if result["status"] == "ok":
        return _is_run(result) and 0 <= result["metrics"][f"test_{result['task']['metric']}"] <= 1
    return _is_run(result) and result["status"] in ("diverged", "failed")


def _is_manifest(manifest: Manifest) -> bool:
    described = {"name", "title", "paper_table", "metric", "arguments"} <= manifest.keys()
    has_metric = described and bool(split_metrics(manifest["metric"]))
    return has_metric and all(map(_is_run, manifest["runs"]))


def _read(path: Path, is_whole: Callable[[Any], bool]) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        if content["format"] > FORMAT:
            raise NewerFormatError(
                f"{path} has format {content['format']}: upgrade fgnn to read it."
            )
        if content["format"] == 1 and "runs" in content:
            content["runs"] = list(map(format1.completed, content["runs"]))
        elif content["format"] == 1:
            content = format1.completed(content)
        if is_whole(content):
            return content
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise DataError(f"{path} is damaged, or is not fgnn's. Repeat its sweep, or delete it.")


def _write(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps({"format": FORMAT, **content}, indent=1))


def _slug(*words: str) -> str:
    return "-".join(re.sub(r"\W+", "_", word, flags=re.ASCII)[:40] for word in words)
