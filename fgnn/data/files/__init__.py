"""A user's own graph: tables of nodes and edges, a graph file, or a file of arrays."""

from pathlib import Path
from typing import Any

from fgnn.data.dataset import Dataset
from fgnn.data.files import archives, formats, tables
from fgnn.data.files.arrays import from_arrays
from fgnn.data.files.assemble import assemble
from fgnn.data.files.raw import Layout, Options, listed
from fgnn.errors import DataError, FgnnError, SettingError

_REMEDY = "Point `path` at a graph's file or folder, or set `nodes_file` and `edges_file`."


def load(
    path: str | Path | None = None,
    skip_columns: object = None,
    decimal: str | None = None,
    *,
    nodes_file: str | Path | None = None,
    edges_file: str | Path | None = None,
    id_column: str | int | None = None,
    label_column: str | int | None = None,
    edge_columns: object = None,
    **options: Any,
) -> Dataset:
    """Read a user's graph, and print what was found, left out and merged.

    `Layout` describes the arguments that say how to read the tables' columns.

    Args:
        path: A folder with nodes.csv and edges.csv, or one file that holds a whole graph.
        nodes_file: The table of nodes, if it has another name. It is looked for in `path` first.
        edges_file: The same for the edges.
        **options: How to tidy the graph: the fields of `Options`.
    """
    settings = Options(**options)
    layout = Layout(id_column, label_column, edge_columns, skip_columns, decimal)
    try:
        first, *second = _locate(path, nodes_file, edges_file)
        if second:
            return assemble(tables.read(first, second[0], layout), settings)
        for key in (key for key, x in vars(layout).items() if x and key != "label_column"):
            raise SettingError(f"`{key}` is for tables, and {first} is none. Leave it out.")
        return assemble(from_arrays(archives.read(first), str(first), label_column), settings)
    except OSError as error:
        file = error.filename or path
        raise DataError(f"{file} cannot be read: {error.strerror}. {_REMEDY}") from error


def stamp(path: object, nodes_file: object = None, edges_file: object = None) -> list[object]:
    """The sizes and times of the files that `load` reads. They tell whether a dataset is stale."""
    try:
        found = [(file.absolute(), file.stat()) for file in _locate(path, nodes_file, edges_file)]
    except (OSError, FgnnError):
        return []  # `load` says what is wrong
    return [(str(file), x.st_size, x.st_mtime_ns, x.st_ctime_ns) for file, x in found]


def _locate(path: object, nodes_file: object, edges_file: object) -> list[Path]:
    """The file with the nodes and the one with the edges, or else one file of arrays."""
    if path is None and nodes_file is None and edges_file is None:
        raise SettingError(f"No file is named. {_REMEDY}")
    location = Path("" if path is None else str(path)).expanduser()
    folder, files = location if location.is_dir() else location.parent, {}
    for role, name in {"nodes": nodes_file, "edges": edges_file}.items():
        if name is not None:
            given = Path(str(name)).expanduser()
            files[role] = folder / given if (folder / given).exists() else given
    if location != folder:
        location.stat()  # or a mistyped folder would pass for a file in the one above
        stem, suffix = formats.split_name(location)
        if stem in ("nodes", "edges") and suffix in formats.TABLES:  # the other lies beside it
            files.setdefault(stem, location)
        elif files or suffix in (*formats.GRAPHS, ".xlsx"):
            files = dict.fromkeys(("nodes", "edges"), location) | files
        elif suffix in formats.TABLES or (location.exists() and not location.is_file()):
            raise DataError(
                f"{location} is not a whole graph. If it has the edges, set `nodes_file` to the "
                "table of labels; if it has the labels, set `edges_file`."
            )
        else:
            return [location]
    return [files.get(role) or _find(folder, role) for role in ("nodes", "edges")]


def _find(folder: Path, role: str) -> Path:
    """The folder's nodes.* or edges.*. A CSV file comes first, and then any other plain text."""
    files = sorted(x for x in folder.iterdir() if x.is_file())
    named = [x for x in files if formats.split_name(x) in [(role, y) for y in formats.TABLES]]
    for preferred in (formats.TEXT, formats.TEXT[:1]):
        named = [x for x in named if x.suffix.lower() in preferred] or named
    if len(named) == 1:
        return named[0]
    found = f"several files of {role}" if named else f"no {role}.csv"
    names = listed([repr(x.name) for x in named or files]) or "none"
    raise DataError(f"{folder} has {found}. Set `{role}_file` to one of its files: {names}.")
