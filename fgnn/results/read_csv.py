"""Read the per-run CSV back, also after a spreadsheet or pandas has saved it."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fgnn.errors import DataError, check_choice
from fgnn.results.manifests import shipped_sweep
from fgnn.results.settings import IDENTITY, run_id, split_metrics
from fgnn.results.store import Manifest, Result
from fgnn.results.write_csv import COLUMNS, FORMULA_STARTS, PROVENANCE

REQUIRED = ("dataset", "protocol", "model", "attack", "seed", "test_acc")

_KEYS = {column.lower(): key for key, column in COLUMNS.items()}
_STATUSES = ("ok", "diverged", "failed", "missing", "not applicable")
_TEXT = re.compile(
    r"id|status|error|warnings|commit|finished|sweep.*|(curve|user_code)\..*|.*(\.name|fingerprint)"
)
_NUMERIC = re.compile(r"solver\.(beta|T|step_size)|attack\.(rate|nodes|epsilon)|(.*[._])?seed")
_MEASURED = re.compile(r"\w+_(acc|seconds)")
_NUMBER = re.compile(r"[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[+-]?\d+)?|-?inf", re.IGNORECASE)
_WORDS = {"true": True, "false": False} | dict.fromkeys(["na", "n/a", "#n/a", "nan", "null"])
_LINES_ABOVE_HEADER = 20


class NotRunsError(DataError):
    """A file that holds something else than runs."""


def read_runs(path: Path) -> tuple[list[Result], list[Manifest]]:
    """A row's sweeps are in its `sweep` column. If no row has one, the file's name may tell."""
    runs: list[Result] = []
    members = defaultdict(list)
    described: dict[str, Manifest] = {}
    first_seen: dict[str, tuple[int, Result]] = {}
    for line, texts, decimal_comma in _rows(path):
        try:
            row = {key: _value(key, text, decimal_comma) for key, text in texts.items() if text}
            run = _run({key: value for key, value in row.items() if value is not None})
            described |= _descriptions(row.get("sweep_info", "[]"))
        except ValueError as error:
            raise DataError(f"{path}, line {line}: {error} Mend it, or export it again.") from error
        settings = run_id(run["config"], run["provenance"]["fingerprints"])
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


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str], bool]]:
    """Each row's line, its cells by their keys, and whether a comma there is a decimal point."""
    data = path.read_bytes()
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error
    lines = io.StringIO(text, newline="").readlines()
    start, delimiter, keys = _header(path, lines)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # a long curve is one field
    reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            line, cells = start + 1 + reader.line_num, [cell.strip() for cell in cells]
            cut = len(cells) < len(keys) and line == len(lines) and text[-1] not in "\r\n"
            if not any(cells) or list(map(_key, cells)) == keys:
                continue
            if cut or any(cells[len(keys) :]):
                raise csv.Error(f"{len(cells)} cells for {len(keys)} columns")
            yield line, dict(zip(keys, cells, strict=False)), delimiter != ","
    except csv.Error as error:
        line = start + 1 + reader.line_num
        raise DataError(f"{path}, line {line} is damaged ({error}). Export it again.") from error


def _header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """Its place, its delimiter, and the key of each column."""
    lacking = list(REQUIRED)
    for index, line in enumerate(lines[:_LINES_ABOVE_HEADER]):
        for delimiter in ",;\t|":
            keys = [_key(name) for name in line.split(delimiter)]
            absent = [name for name in REQUIRED if _key(name) not in keys]
            if twice := not absent and sorted({x for x in keys if x and keys.count(x) > 1}):
                raise DataError(f"{path} has the column {twice[0]} twice. Keep one of them.")
            if not absent:
                return index, delimiter, keys
            lacking = min(lacking, absent, key=len)
    raise NotRunsError(
        f"{path} is no table of runs, as it lacks the columns {', '.join(lacking)}. "
        "`fgnn report --format csv` writes one."
    )


def _key(column: str) -> str:
    name = "_".join(column.strip().strip('"').split())
    return _KEYS.get(name.lower(), name if name[:1].islower() else name.lower())


def _value(key: str, text: str, decimal_comma: bool) -> Any:
    if text.startswith("'") and text.lstrip("'").startswith(FORMULA_STARTS):
        return text[1:]
    if _TEXT.fullmatch(key):
        return text
    if text.lower() in _WORDS and not (_WORDS[text.lower()] is not None and _is_numeric(key)):
        return _WORDS[text.lower()]
    number = text.removesuffix("%").strip().replace("−", "-")
    if decimal_comma or not re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", number):  # 1,234 is ambiguous
        number = number.replace(",", ".")
    if _NUMBER.fullmatch(number):
        if text.endswith("%"):
            return round(float(number) / 100, 15)
        return int(number) if number.lstrip("+-").isdigit() else float(number)
    if _is_numeric(key):
        raise ValueError(f"{COLUMNS.get(key, key)} is {text!r}, which is not a plain number.")
    return text


def _is_numeric(key: str) -> bool:
    return bool(_NUMERIC.fullmatch(key) or _MEASURED.fullmatch(key))


def _run(row: dict[str, Any]) -> Result:
    status = row.get("status", "ok" if "test_acc" in row else "missing").lower()
    check_choice("status", status, _STATUSES)
    for name in REQUIRED if status == "ok" else REQUIRED[:-1]:
        if _key(name) not in row:
            raise ValueError(f"{name} is empty.")

    config: dict[str, Any] = {section: {} for section in IDENTITY} | {"seed": row["seed"]}
    config["defense"]["name"] = "none"
    run: Result = {"config": config, "metrics": {}, "perturbation": {}, "curves": {}}
    fingerprints = {"data": "", "split": ""}
    for key, value in row.items():
        section, _, name = key.partition(".")
        if name and section in IDENTITY and section != "seed":
            config[section][name] = value
        elif name and section == "perturbation":
            run["perturbation"][name] = value
        elif name and section == "metric":
            run["metrics"][name] = value
        elif name and section == "curve":
            run["curves"][name] = [float(point) for point in value.split()]
        elif key.endswith("_fingerprint"):
            fingerprints[key.removesuffix("_fingerprint")] = value
        elif key.endswith("_acc") and not 0 <= value <= 1:
            raise ValueError(f"{key} is {value}, but an accuracy is a fraction from 0 to 1.")
        elif key not in (*PROVENANCE, "seed", "") and isinstance(value, int | float):
            run["metrics"][key] = value
    origin = {key: row.get(key) for key in PROVENANCE} | {"fingerprints": fingerprints}
    origin["user_code"] = {x.partition(".")[2]: row[x] for x in row if x.startswith("user_code.")}
    origin["generated"] = row.get("generated", config["dataset"]["name"] == "synthetic")
    # A spreadsheet may have taken an id for a number.
    intact = re.fullmatch(r"[0-9a-f]{16}", row.get("id", ""))
    return run | {
        "id": row["id"] if intact else run_id(config, fingerprints),
        "status": status,
        "error": row.get("error", status if status == "not applicable" else None),
        "warnings": [row["warnings"]] if "warnings" in row else [],
        "provenance": origin,
    }


def _descriptions(text: str) -> dict[str, Manifest]:
    try:
        return {str(x["name"]): x for x in json.loads(text) if split_metrics(x["metric"])}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError("sweep_info is damaged.") from error


def _manifest(name: str, described: Manifest | None, runs: list[Result]) -> Manifest:
    plain = {"title": None, "paper_table": None, "metric": "test_acc"}
    shipped = {key: value for key, value in shipped_sweep(name).items() if key in plain}
    return plain | (described or shipped) | {"name": name, "arguments": [], "runs": runs}
