"""Find the results and manifests under some folders, or in CSV files."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from fgnn.console import say
from fgnn.errors import DataError
from fgnn.results import store
from fgnn.results.read_csv import read_runs
from fgnn.results.runs import Run
from fgnn.results.store import Manifest, Result
from fgnn.tables import NotTableError


def collect(paths: list[Path]) -> tuple[list[Result], list[Manifest]]:
    """Read the results and manifests in output folders and CSV exports.

    A run that is found twice counts once: a finished one before a failed, then the latest. Runs
    of the same settings and other code are all kept.
    A stored result goes before its copy in a CSV file.
    """
    files: list[Path] = []
    exports: list[tuple[list[Result], list[Manifest]]] = []
    for path in paths:
        if not path.exists():
            raise DataError(f"{path} does not exist. Give the output_dir of some runs.")
        files += (stored := stored_files(path))
        if path.is_dir():
            tables = (x for x in path.rglob("*.[cC][sS][vV]") if x.is_file())
            exports += _read(read_runs, sorted(tables), NotTableError)
        elif not stored:
            exports.append(read_runs(path))
    results = [result for each, _ in exports for result in each]
    results += _read(store.read_result, (x for x in files if x.name == store.RESULT_NAME))
    manifests = [manifest for _, each in exports for manifest in each]
    manifests += _read(store.read_manifest, (x for x in files if x.name != store.RESULT_NAME))
    distinct = {Run(result).key: result for result in sorted(results, key=_preference)}
    if not distinct and not manifests:
        raise DataError(
            f"There is no {store.RESULT_NAME} under {', '.join(map(str, paths))}. "
            "Give the output_dir of some runs, or their CSV files."
        )
    return _with_repeats_preferred(_with_all_curves(distinct, results), manifests)


def stored_files(path: Path) -> list[Path]:
    """The files of results and manifests in the folder `path`, or `path` itself if it is one."""
    files = sorted(path.rglob("*.json")) if path.is_dir() else [path]
    suffix = store.MANIFEST_SUFFIX
    return [x for x in files if x.name == store.RESULT_NAME or x.name.endswith(suffix)]


def _with_all_curves(distinct: dict[tuple[str, str], Result], copies: list[Result]) -> list[Result]:
    """Of two CSV files that share a run, only one may have needed its curves."""
    for copy in copies:
        kept = distinct[Run(copy).key]
        if copy.get("curves") and _preference(copy) == _preference(kept):
            kept["curves"] = copy["curves"] | kept.get("curves", {})
    return list(distinct.values())


def _with_repeats_preferred(
    results: list[Result], manifests: list[Manifest]
) -> tuple[list[Result], list[Manifest]]:
    """A run of format 1 gives way to a finished newer one of the same settings, in sweeps too."""
    newer = {x["id"]: x for x in results if not Run(x).is_of_format1 and x["status"] != "failed"}
    if not newer:
        return results, manifests

    def repeat_of(run: Result) -> Result | None:
        return newer.get(Run(run).current_id) if Run(run).is_of_format1 else None

    kept = [x for x in results if repeat_of(x) is None]
    if replaced := len(results) - len(kept):
        say(
            f"note: results of fgnn 0.1 that give way to newer runs of their settings: {replaced:,}"
        )
    return kept, [x | {"runs": [repeat_of(run) or run for run in x["runs"]]} for x in manifests]


def unfinished(results: list[Result], manifests: list[Manifest]) -> list[Result]:
    """The manifests' entries for the runs that have no result."""
    found = {result["id"] for result in results}
    runs = {run["id"]: run for manifest in manifests for run in manifest["runs"]}
    return [run for run_id, run in runs.items() if run_id not in found]


def only_sweeps(
    names: list[str], results: list[Result], manifests: list[Manifest]
) -> tuple[list[Result], list[Manifest]]:
    """Keep the manifests that have one of the `names`, and the results that they list."""
    known = sorted({str(x["name"]) for x in manifests if x["name"] is not None})
    for name in names:
        if name not in known:
            raise DataError(f"There is no sweep {name} here. Found: {', '.join(known) or 'none'}.")
    manifests = [manifest for manifest in manifests if str(manifest["name"]) in names]
    ids = {run["id"] for manifest in manifests for run in manifest["runs"]}
    return [result for result in results if result["id"] in ids], manifests


def _preference(result: Result) -> tuple[bool, str]:
    return result["status"] != "failed", result["provenance"].get("finished") or ""


def _read(
    reader: Callable[[Path], Any], files: Iterable[Path], skipped: type[DataError] = DataError
) -> Iterator[Any]:
    """What `reader` gives for each file, with a warning for one that raises `skipped`."""
    for path in files:
        try:
            yield reader(path)
        except skipped as error:
            say(f"warning: left out: {error}")
