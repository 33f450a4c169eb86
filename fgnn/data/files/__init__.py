"""A user's own graph: tables of nodes and edges, a graph file, or a file of arrays."""

from pathlib import Path

from fgnn.data.dataset import Dataset
from fgnn.data.files import archives, formats, tables
from fgnn.data.files.arrays import from_arrays
from fgnn.data.files.assemble import assemble
from fgnn.data.files.raw import Layout, Options, RawGraph, listed
from fgnn.errors import DataError, SettingError

_REMEDY = "Point `path` at a graph's file or folder, or set `nodes_file` and `edges_file`."
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}  # a shell makes these hard to type


def load(
    path: str | Path | None = None,
    skip_columns: object = None,
    decimal: str | None = None,
    *,
    nodes_file: str | Path | None = None,
    edges_file: str | Path | None = None,
    features_file: str | Path | None = None,
    id_column: str | int | None = None,
    label_column: str | int | None = None,
    edge_columns: object = None,
    edge_array: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header: object = None,
    split_seed: int | None = None,
    split_index: int | None = None,
    weights: str | None = None,
    largest_component: bool = False,
    scale: str | None = None,
    unlabelled: object = None,
    directed: bool = False,
) -> Dataset:
    """Read a user's graph, and print what was found, left out and merged.

    A column is given by its name, or by its number from 1. What is None is inferred.

    Args:
        path: A folder with nodes.csv and edges.csv, or one file that holds a whole graph.
        skip_columns: One column or a list of those, of the nodes or the features, to leave out.
        decimal: The decimal mark, `point` or `comma`.
        nodes_file: The table of nodes, if it has another name. It is looked for in `path` first.
        edges_file: The same for the edges.
        features_file: The same for a table of features, which has a row for each node.
        id_column: Has the nodes' ids. `row_from_0` and `row_from_1` number the rows instead.
        label_column: Has the classes. It may be an attribute, an array, or `array:column`.
        edge_columns: A list of those with the edges' two ends, and perhaps their weights.
        edge_array: The name of the edges' list or matrix in a file of arrays.
        encoding: That of the text files, such as `cp1251`.
        separator: The character between the cells of the text files, or `tab` or `space`.
        header: Whether the tables have one, or a list of those that do: nodes, edges, features.
        split_seed: Draws a stratified split. None takes the data's own, or else draws with 0.
        split_index: Which of several stored splits to take.
        weights: `ignore`, or `max`, `mean` or `sum` to merge the different weights of one edge.
        largest_component: Whether to drop all other nodes, as DeepRobust does.
        scale: `rows` gives each node's features the 1-norm 1; `columns` standardises each feature.
        unlabelled: The labels that mean "no label". None takes the usual marks.
        directed: Whether each edge runs one way, from its first node to its second.
    """
    options = Options(
        split_seed, split_index, weights, largest_component, scale, unlabelled, directed
    )
    separator = _SEPARATORS.get(str(separator), separator)
    layout = Layout(
        id_column, label_column, edge_columns, skip_columns, decimal, encoding, separator, header
    )
    try:
        files = _locate(path, nodes_file, edges_file, features_file)
        return assemble(_read(files, layout, edge_array), options)
    except OSError as error:
        file = error.filename or path
        raise DataError(f"{file} cannot be read: {error.strerror}. {_REMEDY}") from error


def _read(files: dict[str, Path], layout: Layout, edge_array: str | None) -> RawGraph:
    if not (file := files.get("arrays")):
        if edge_array is not None:
            raise SettingError("`edge_array` is for a file of arrays. Tables have `edge_columns`.")
        return tables.read(files, layout)
    given = vars(layout) | {"features_file": files.get("features")}
    if keys := [key for key, x in given.items() if x and key != "label_column"]:
        raise SettingError(f"`{keys[0]}` is for tables, and {file} is none. Leave it out.")
    return from_arrays(archives.read(file), str(file), layout.label_column, edge_array)


def _locate(path: object, nodes: object, edges: object, features: object) -> dict[str, Path]:
    """The files with the `nodes`, the `edges` and any `features`, or else the one of `arrays`."""
    if path is None and nodes is None and edges is None:
        raise SettingError(f"No file is named. {_REMEDY}")
    location = Path("" if path is None else str(path)).expanduser()
    folder, files = location if location.is_dir() else location.parent, {}
    for role, name in {"nodes": nodes, "edges": edges, "features": features}.items():
        if name is not None:
            given = Path(str(name)).expanduser()
            files[role] = folder / given if (folder / given).exists() else given
    if location != folder:
        location.stat()  # or a mistyped folder would pass for a file in the one above
        stem, suffix = formats.split_name(location)
        if stem in ("nodes", "edges") and suffix in formats.TABLES:  # the other lies beside it
            files.setdefault(stem, location)
        elif files.keys() - {"features"} or suffix in (*formats.GRAPHS, ".xlsx"):
            files = dict.fromkeys(("nodes", "edges"), location) | files
        elif suffix in formats.TABLES or not location.is_file():
            raise DataError(
                f"{location} is not a whole graph. If it has the edges, set `nodes_file` to the "
                "table of labels; if it has the labels, set `edges_file`."
            )
        else:
            return files | {"arrays": location}
    return files | {role: _find(folder, role) for role in ("nodes", "edges") if role not in files}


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
