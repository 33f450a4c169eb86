"""Read a graph from a table of nodes, a list or a matrix of edges, and a table of features."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from fgnn.data.files import cells, formats
from fgnn.data.files.arrays import Arrays, read_edges
from fgnn.data.files.columns import ROLES, Columns
from fgnn.data.files.raw import BY_ROW, Edges, Layout, RawGraph, as_text, as_texts, listed
from fgnn.data.files.roles import find_edge_roles, find_node_roles, may_be_classes
from fgnn.errors import DataError

_ENDS = ("source", "target")


def read(files: dict[str, Path], layout: Layout) -> RawGraph:
    """Read a graph from its tables, some of which may be in the same file.

    Args:
        files: Those with the `nodes`, the `edges` and perhaps the `features`.
        layout: What the user has said of them.
    """
    # Beside a table of features, a skipped column's number means one of its columns.
    skipped = [
        x for x in as_texts(layout.skip_columns) if not (x.isdecimal() and "features" in files)
    ]
    table = Columns(files["nodes"], "nodes", replace(layout, skip_columns=skipped))
    nodes, links = find_node_roles(table), None
    if formats.split_name(files["edges"])[1] != ".mtx":
        links = find_edge_roles(Columns(files["edges"], "edges", layout, nodes), nodes)
    ids = cells.read_ids(nodes) if "id" in nodes.roles else _row_numbers(nodes, links)
    edges, note = _listed_edges(links, ids) if links else _matrix_edges(files["edges"], ids)
    tables = {nodes: np.arange(len(ids))}
    if "features" in files:
        features = Columns(files["features"], "features", layout, nodes)
        tables[features] = _rows_of_nodes(features, nodes, ids)
    for name in as_texts(layout.skip_columns):
        if not any(table.find(name) for table in tables):
            raise nodes.no_such_column(name)

    name = str(nodes.path.parent if nodes.path.stem.lower() == "nodes" else nodes.path)
    raw = RawGraph(name, nodes.locations, nodes.cells[nodes.roles["label"]].set_axis(ids), edges)
    raw.notes.append(f"labels from the column {nodes.names([nodes.roles['label']])}")
    for table, rows in tables.items():
        _add_columns(raw, table, rows)
    raw.notes.append(note)
    if guessed := {x.code_page for x in (*tables, links) if x and x.code_page}:
        raw.notes.append(f"the encoding is guessed as {min(guessed)}; set `encoding` for another")
    raw.left_out += (links.skipped if links else []) + _unread(files, nodes)
    return raw


def _add_columns(raw: RawGraph, table: Columns, rows: np.ndarray) -> None:
    """Add a table's split and its features to the graph. `rows` has each node's row in it."""
    masks = {part: x[:, rows] for part, x in cells.take_masks(table).items()}
    if masks and raw.masks:
        raise DataError(f"{table.path} has a split, as have the nodes. List one in `skip_columns`.")
    raw.masks |= masks
    raw.left_out += table.skipped
    if not table.others:
        return
    columns = cells.read_numbers(table, list(table.others), partial(_feature_remedy, table))
    x = np.vstack([values.T for values in columns.values()])[:, rows].T
    is_unlabelled = not as_text(raw.labels.iloc[-1:]).iat[0]
    if is_unlabelled and x[-1].any() and np.allclose(x[-1], x[:-1].sum(0), rtol=1e-4):
        raise table.locations.error(rows[-1], "the row is the total of the others. Delete it.")
    raw.features = x if raw.features is None else np.hstack([raw.features, x])
    for at, values in columns.items():
        entries = [""] if values.ndim == 1 else [f"[{i}]" for i in range(values.shape[1])]
        raw.feature_names += [table.header[at] + entry for entry in entries]
    raw.notes.append(f"features from the columns {table.names([*table.others])}")


def _feature_remedy(table: Columns, column: int) -> str:
    """What to advise for a `column` of features that is not numbers. It covers all such columns."""
    texts = (
        at for at in table.others if not np.isfinite(cells.as_vector(table.cells[at].iat[0])).all()
    )
    names = [table.header[at] for at in dict.fromkeys([column, *texts])]
    advice = f"Give a number, or set skip_columns={as_texts(table.layout.skip_columns) + names}."
    may_be_label = table.rows_are == "nodes" and table.layout.label_column is None
    if may_be_label and may_be_classes(table, column):
        advice += f" If it has the classes, set label_column={table.name(column)!r}."
    return advice


def _rows_of_nodes(features: Columns, nodes: Columns, ids: pd.Index) -> np.ndarray:
    """Each node's row in the table of features, which has ids unless the nodes have none."""
    if len(features.cells) != len(ids):
        found = f"{features.path} has {len(features.cells):,} rows for {len(ids):,} nodes"
        raise DataError(f"{found}. Give each node one. If its first row is misread, set `header`.")
    features.skip(features.take([*nodes.written_name("label"), *ROLES["nodes"]["label"]]))
    named = features.take([*nodes.written_name("id"), *ROLES["nodes"]["id"]])
    if not named and "id" not in nodes.roles:
        return np.arange(len(ids))
    features.roles["id"] = named[0] if named else 0
    features.others.pop(features.roles["id"], None)
    features.skip(named)
    cells.read_ids(features)
    return np.argsort(cells.node_numbers(features, "id", ids))


def _unread(files: dict[str, Path], nodes: Columns) -> list[str]:
    """The other tables in the folder or the workbook of the nodes, to tell the user."""
    if files["nodes"] == files["edges"]:
        names = [sheet for sheet in nodes.sheets if files.get(sheet) != nodes.path]
    else:
        suffixes, read = (*formats.TABLES, nodes.path.suffix), [x.name for x in files.values()]
        beside = (x for x in nodes.path.parent.glob("*.*") if formats.split_name(x)[1] in suffixes)
        names = sorted(x.name for x in beside if x.name not in read)
    return [f"the tables {listed(list(map(repr, names)))} (see features_file)"] if names else []


def _row_numbers(nodes: Columns, links: Columns | None) -> pd.Index:
    """The ids of nodes that go by their rows. They count from 0 or 1, as the edges show."""
    lines, first = nodes.locations.numbers, int(nodes.layout.id_column == BY_ROW[1])
    gap = "the row above is empty, and the nodes go by their rows. Write -1 for no label."
    nodes.locations.refuse(lines != nodes.header_line + 1 + np.arange(len(lines)), lambda _: gap)
    if links and nodes.layout.id_column not in BY_ROW:
        ends = [cells.node_numbers(links, end, pd.RangeIndex(len(lines) + 1)) for end in _ENDS]
        first = int(np.isin(len(lines), ends))
        if not first and not np.isin(0, ends):
            raise DataError(
                f"{nodes.path} has no ids, and the edges do not show whether its rows count from "
                "0 or 1. Set id_column='row_from_0' or id_column='row_from_1'."
            )
    return pd.RangeIndex(first, first + len(lines))


def _matrix_edges(path: Path, ids: pd.Index) -> tuple[Edges, str]:
    """The edges in a Matrix Market file, and a note. Rows go by ids that count from 0 or 1."""
    rows = read_edges(Arrays({"adjacency": formats.read_matrix(path)}, str(path)), len(ids))
    position = cells.position_among(ids)
    for first in (0, 1):
        order = np.array([position(str(first + row)) for row in range(len(ids))])
        if order.min() >= 0:
            edges = Edges(rows.locations, order[rows.ends], rows.weights)
            return edges, f"the matrix's rows go by the ids, from {first}"
    return rows._replace(may_count_links=False), "the matrix's rows go by the order of the nodes"


def _listed_edges(table: Columns, ids: pd.Index) -> tuple[Edges, str]:
    """The edges in a table whose roles are found, and a note."""
    ends, weights = np.stack([cells.node_numbers(table, end, ids) for end in _ENDS]), None
    if (at := table.roles.get("weight")) is not None:
        weights = cells.read_numbers(table, [at], lambda _: "Give every edge a weight.")[at]
    note = f"edges from the columns {table.names([table.roles[end] for end in _ENDS])}"
    note += "" if table.has_header else ", with no header"
    return Edges(table.locations, ends, weights), note
