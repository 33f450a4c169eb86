"""A user's own graph: an npz file, a saved PyG `Data`, or a folder of two tables."""

from pathlib import Path
from typing import Any

from fgnn.data.dataset import Dataset
from fgnn.data.files import archives, tables
from fgnn.data.files.arrays import from_arrays
from fgnn.data.files.assemble import assemble
from fgnn.data.files.raw import Options, RawGraph, as_texts
from fgnn.errors import DataError, SettingError, check_choice

_LAYOUTS = "an npz file, a saved PyG Data, or a folder with nodes.csv and edges.csv"


def load(
    path: str | Path, skip_columns: object = None, decimal: str | None = None, **options: Any
) -> Dataset:
    """Read a user's graph, and print what was found, dropped and merged.

    Args:
        path: An npz file, a saved PyG `Data`, or a folder with nodes.csv and edges.csv.
        skip_columns: The name, or a list of names, of columns in nodes.csv that are no features.
        decimal: The tables' decimal mark, `point` or `comma`. None infers it.
        **options: How to tidy the graph: the fields of `Options`.
    """
    settings = Options(**options)
    check_choice("decimal", decimal, (None, "point", "comma"))
    location = _locate(path)
    try:
        return assemble(_read(location, as_texts(skip_columns), decimal), settings)
    except OSError as error:
        raise DataError(
            f"{error.filename or location} cannot be read: {error.strerror}. "
            f"Point `path` at {_LAYOUTS}."
        ) from error


def stamp(path: str | Path) -> list[tuple[str, int, int, int]]:
    """The sizes and times of the files at `path`, which tell whether a loaded dataset is stale."""
    location = _locate(path).absolute()
    try:
        files = tables.find(location) if location.is_dir() else [location]
        found = [(file, file.stat()) for file in files]
    except OSError:
        return []  # `load` says what is wrong
    return [(str(file), x.st_size, x.st_mtime_ns, x.st_ctime_ns) for file, x in found]


def _locate(path: str | Path) -> Path:
    """The file or folder to read. The path of either table stands for its folder."""
    location = Path(str(path)).expanduser()
    return location.parent if tables.is_table(location) and location.is_file() else location


def _read(path: Path, skip_columns: list[str], decimal: str | None) -> RawGraph:
    if path.is_dir():
        return tables.read(path, skip_columns, decimal)
    if skip_columns or decimal:
        raise SettingError(
            f"`skip_columns` and `decimal` are for tables, and {path} is no folder of them. "
            "Leave them out."
        )
    if path.suffix.lower() in (*tables.SUFFIXES, ".xlsx") or (path.exists() and not path.is_file()):
        raise DataError(f"{path} is not a whole graph. Point `path` at {_LAYOUTS}.")
    with archives.opened(path) as arrays:
        return from_arrays(arrays, str(path))
