"""Find the results and manifests under some folders."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from fgnn.console import say
from fgnn.errors import DataError
from fgnn.experiment import store
from fgnn.experiment.store import Manifest, Result


def collect(paths: list[Path]) -> tuple[list[Result], list[Manifest]]:
    """A run that is found twice counts once: a finished one before a failed, then the latest."""
    files: list[Path] = []
    for path in paths:
        if not path.exists():
            raise DataError(f"{path} does not exist. Give the output_dir of some runs.")
        files += sorted(path.rglob("*.json")) if path.is_dir() else [path]
    results = _read(store.read_result, (x for x in files if x.name == store.RESULT_NAME))
    manifests = list(
        _read(store.read_manifest, (x for x in files if x.name.endswith(store.MANIFEST_SUFFIX)))
    )
    distinct = {result["id"]: result for result in sorted(results, key=_preference)}
    if not distinct and not manifests:
        raise DataError(
            f"There is no {store.RESULT_NAME} under {', '.join(map(str, paths))}. "
            "Give the output_dir of some runs."
        )
    return list(distinct.values()), manifests


def only_sweeps(
    names: list[str], results: list[Result], manifests: list[Manifest]
) -> tuple[list[Result], list[Manifest]]:
    known = sorted({str(x["name"]) for x in manifests if x["name"] is not None})
    for name in names:
        if name not in known:
            raise DataError(f"There is no sweep {name} here. Found: {', '.join(known) or 'none'}.")
    manifests = [manifest for manifest in manifests if str(manifest["name"]) in names]
    ids = {run["id"] for manifest in manifests for run in manifest["runs"]}
    return [result for result in results if result["id"] in ids], manifests


def _preference(result: Result) -> tuple[bool, str]:
    return result["status"] != "failed", result["provenance"].get("finished", "")


def _read(reader: Callable[[Path], Any], files: Iterable[Path]) -> Iterator[Any]:
    for path in files:
        try:
            yield reader(path)
        except DataError as error:
            say(f"warning: left out: {error}")
