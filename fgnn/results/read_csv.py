"""Read the per-run CSV back, also after a spreadsheet or pandas has saved it."""

import ast
import csv
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from fgnn.console import say
from fgnn.errors import DataError, check_choice
from fgnn.metrics import METRICS
from fgnn.results import format1
from fgnn.results.manifests import shipped_sweep
from fgnn.results.runs import Run
from fgnn.results.settings import SECTIONS, run_id, split_metrics
from fgnn.results.store import THREAT_KEYS, Manifest, Result
from fgnn.results.write_csv import CODE, COLUMNS, FORMULA_STARTS, MAPPINGS, PROVENANCE
from fgnn.tables import Table

REQUIRED = ("dataset", "protocol", "model", "attack", "seed", "test_acc")

_KEYS = {column.lower(): key for key, column in COLUMNS.items()}
_STATUSES = ("ok", "diverged", "failed", "missing", "not applicable")
TEXT = re.compile(
    r"id|status|error|warnings|commit|finished|floor_model|sweep.*|(curve|code|user_code|task)\..*"
    r"|threat\.(kind|setting|unit|changes|stage|access)|.*(\.name|fingerprint|\.checkpoint|_hash)"
)
_NUMERIC = re.compile(
    r"solver\.(beta|T|step_size)|attack\.(rate|nodes|epsilon)|threat\.budget|(.*[._])?seed|\w+_(acc|seconds)"
)
_NUMBER = re.compile(r"[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[+-]?\d+)?|-?inf", re.IGNORECASE)
_WITHOUT_ATTACK = {"setting": "", "budget": None, "unit": "", "changes": ""}  # empty cells
_GAPS = ("na", "n/a", "#n/a", "nan", "null")


def read_runs(path: Path) -> tuple[list[Result], list[Manifest]]:
    """The results and manifests in a CSV export.

    A row's sweeps are in its `sweep` column. If no row has one, the file's name may tell.
    """
    runs: list[Result] = []
    members = defaultdict(list)
    described: dict[str, Manifest] = {}
    first_seen: dict[tuple[str, str], tuple[int, Result]] = {}
    table = Table(path, REQUIRED, _key)
    decimal_comma = table.separator != ","
    for line, texts in _rows(table):
        try:
            row = {key: _value(key, text, decimal_comma) for key, text in texts.items() if text}
            run = _run({key: value for key, value in row.items() if value is not None})
            described |= _descriptions(row.get("sweep_info", "[]"))
        except ValueError as error:
            raise table.error(line, f"{error} Mend it, or export it again.") from error
        settings = run_id(run["config"], run["provenance"]["fingerprints"]), Run(run).key[1]
        earlier, twin = first_seen.setdefault(settings, (line, run))
        if twin["id"] != run["id"] or ("id" not in row and twin["metrics"] != run["metrics"]):
            raise DataError(
                f"{path}: lines {earlier} and {line} are different runs with the same settings. "
                "The column that tells them apart is gone: export the file again."
            )
        runs.append(run)
        for name in next(csv.reader([row.get("sweep", "")], delimiter=";")):
            members[name.strip()].append(run)
    if not members and shipped_sweep(path.stem.lower()):
        members[path.stem.lower()] = runs
    results = [run for run in runs if run["status"] in _STATUSES[:3]]
    return results, [_manifest(name, described.get(name), x) for name, x in members.items()]


def _rows(table: Table) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line and its cells by their keys. Joined files may repeat the header."""
    keys, cells = list(map(_key, table.header)), table.read_cells()
    if twice := [key for key, count in Counter(keys).items() if key and count > 1]:
        raise DataError(f"{table.path} has the column {twice[0]} twice. Keep one of them.")
    # A row that was cut off would pass for a run with fewer settings.
    unended = re.split(rb"[\r\n]", table.path.read_bytes())[-1].strip(b"\0")
    is_short = unended and unended.count(table.separator.encode()) < len(keys) - 1
    if is_short and len(cells) and not cells.iat[-1, -1]:
        raise table.error(cells.index[-1], "the file ends inside this row. Export it again.")
    for what in table.skipped:
        say(f"note: {what}, skipped")
    for line, row in zip(cells.index, cells.to_numpy().tolist(), strict=True):
        if any(_key(text) != key for text, key in zip(row, keys, strict=True)):
            yield line, dict(zip(keys, row, strict=True))


def _key(column: str) -> str:
    """The key that a column stands for, whatever its case and spacing."""
    name = "_".join(column.split())
    return _KEYS.get(name.lower(), name if name[:1].islower() else name.lower())


@lru_cache(4096)  # most cells repeat the one above
def _value(key: str, text: str, decimal_comma: bool) -> Any:
    """A cell as text, a number or a truth value, or None for a word that marks a gap."""
    if text.startswith("'") and text.lstrip("'").startswith(FORMULA_STARTS):
        return text[1:]
    if TEXT.fullmatch(key):
        return text
    if text.lower() in _GAPS:
        return None
    if text.lower() in ("true", "false") and not _NUMERIC.fullmatch(key):
        return text.lower() == "true"
    number = text.removesuffix("%").strip().replace("−", "-")
    if decimal_comma or not re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", number):  # 1,234 is ambiguous
        number = number.replace(",", ".")
    if _NUMBER.fullmatch(number):
        if text.endswith("%"):
            return round(float(number) / 100, 15)
        return int(number) if number.lstrip("+-").isdigit() else float(number)
    if _NUMERIC.fullmatch(key):
        raise ValueError(f"{COLUMNS.get(key, key)} is {text!r}, which is not a plain number.")
    return text


def _run(row: dict[str, Any]) -> Result:
    """The result that a row was written from. A wrong cell raises `ValueError`."""
    status = row.get("status", "ok" if "test_acc" in row else "missing").lower()
    check_choice("status", status, _STATUSES)
    for name in REQUIRED if status == "ok" else REQUIRED[:-1]:
        if _key(name) not in row:
            raise ValueError(f"{name} is empty.")

    config: dict[str, Any] = {"seed": row["seed"], "defense": {"name": "none"}}
    if "metric" in row:
        check_choice("metric", row["metric"], METRICS)
        config["metric"] = row["metric"]
    metrics, fingerprints = {}, {"data": "", "split": ""}
    prefixed: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in row.items():
        prefix, _, name = key.partition(".")
        if name and prefix in SECTIONS:
            config.setdefault(prefix, {})[name] = _setting(value)
        elif prefix in ("perturbation", "threat") and name in MAPPINGS:
            prefixed[prefix][name] = _mapping(key, value)
        elif name and prefix in ("perturbation", "metric", "curve", "threat", "task", *CODE):
            prefixed[prefix][name] = value
        elif key.endswith("_fingerprint"):
            fingerprints[key.removesuffix("_fingerprint")] = value
        elif key == "floor_model":
            metrics[key] = value
        elif key.endswith("_acc") and not 0 <= value <= 1:
            raise ValueError(f"{key} is {value}, but an accuracy is a fraction from 0 to 1.")
        elif key not in (*PROVENANCE, "seed", "") and isinstance(value, int | float):
            metrics[key] = value
    origin = {key: row.get(key) for key in PROVENANCE} | {"fingerprints": fingerprints}
    origin |= {key: prefixed[key] for key in CODE if prefixed[key]}
    origin["generated"] = row.get("generated", config["dataset"]["name"] == "synthetic")
    # A spreadsheet may have taken an id for a number.
    intact = re.fullmatch(r"[0-9a-f]{16}", row.get("id", ""))
    run = {
        "id": row["id"] if intact else run_id(config, fingerprints),
        "status": status,
        "error": row.get("error", status if status == "not applicable" else None),
        "warnings": [row["warnings"]] if "warnings" in row else [],
        "config": config,
        "metrics": metrics | prefixed["metric"],
        "perturbation": prefixed["perturbation"],
        "curves": {name: list(map(_point, x.split())) for name, x in prefixed["curve"].items()},
        "provenance": origin,
    }
    threat = _WITHOUT_ATTACK | prefixed["threat"]
    if threat.keys() >= THREAT_KEYS and "metric" in prefixed["task"]:
        return run | {"threat": threat, "task": prefixed["task"]}
    if "code" in origin:
        raise ValueError("A column of its threat or its task is empty or gone.")
    return format1.completed(run)


def _setting(value: Any) -> Any:
    """A list is exported as Python prints it, and must come back a list to be the same setting."""
    if isinstance(value, str) and value.startswith("["):
        with suppress(ValueError, SyntaxError):
            if str(items := ast.literal_eval(value)) == value:
                return items
    return value


def _point(text: str) -> float:
    return int(text) if text.removeprefix("-").isdecimal() else float(text)


def _mapping(key: str, text: Any) -> dict[str, Any]:
    try:
        return {**json.loads(text)}
    except (ValueError, TypeError) as error:
        raise ValueError(f"{key} is damaged.") from error


def _descriptions(text: str) -> dict[str, Manifest]:
    try:
        return {str(x["name"]): x for x in json.loads(text) if split_metrics(x["metric"])}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError("sweep_info is damaged.") from error


def _manifest(name: str, described: Manifest | None, runs: list[Result]) -> Manifest:
    plain = {"title": None, "paper_table": None, "metric": "test_acc"}
    shipped = {key: value for key, value in shipped_sweep(name).items() if key in plain}
    return plain | (described or shipped) | {"name": name, "arguments": [], "runs": runs}
