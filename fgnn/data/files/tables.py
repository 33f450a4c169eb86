"""Read a graph from a table of nodes, and a list or a matrix of edges."""

from pathlib import Path

import numpy as np
import pandas as pd

from fgnn.data.files import formats
from fgnn.data.files.arrays import Arrays, matrix_edges
from fgnn.data.files.columns import ROLES, GraphTable, plain
from fgnn.data.files.labels import as_whole
from fgnn.data.files.nodes import number_nodes, open_nodes, read_nodes
from fgnn.data.files.numbers import read_numbers
from fgnn.data.files.raw import Edges, Layout, RawGraph, as_texts
from fgnn.errors import DataError

_ENDS = ("source", "target")


def read(nodes_file: Path, edges_file: Path, layout: Layout) -> RawGraph:
    """Read a graph from two files, which may be the same.

    Args:
        nodes_file: Has the ids and the labels, and perhaps a split and features.
        edges_file: Has the edges' ends, and perhaps their weights.
        layout: What the user has said of their columns.
    """
    table = open_nodes(nodes_file, layout)
    numbers, nodes = number_nodes(table), read_nodes(table, layout)
    notes = [f"labels from the column {table.names([table.roles['label']])}"]
    notes += [f"features from the columns {table.names([*table.others])}"] * bool(table.others)
    name = str(nodes_file.parent if nodes_file.stem.lower() == "nodes" else nodes_file)
    if formats.split_name(edges_file)[1] == ".mtx":
        matrix = Arrays({"adjacency": formats.read_matrix(edges_file)}, str(edges_file))
        rows, (order, rule) = matrix_edges(matrix, len(numbers)), _matrix_order(numbers)
        edges = Edges(rows.locations, order[rows.ends], rows.weights)
        notes.append(f"the matrix's rows go by {rule}")
        return RawGraph(name, nodes, edges, table.skipped, notes)
    links = _open_edges(edges_file, layout, numbers)
    if edges_file == nodes_file and not layout.edge_columns and links.cells.equals(table.cells):
        raise DataError(f"{nodes_file} has the nodes, but no edges. Set `edges_file`.")
    edges = Edges(links.locations, _ends(links, numbers), _weights(links, layout.decimal))
    ends = links.names([links.roles[end] for end in _ENDS])
    notes.append(f"edges from the columns {ends}" + ", with no header" * (not links.has_header))
    return RawGraph(name, nodes, edges, table.skipped + links.skipped, notes)


def _matrix_order(numbers: dict[str, int]) -> tuple[np.ndarray, str]:
    """The node of each row of a matrix, and the rule: by the ids if they count from 0 or 1."""
    whole = {as_whole(name): number for name, number in numbers.items()}
    for first in (0, 1):
        order = [whole.get(str(first + row), -1) for row in range(len(numbers))]
        if min(order) >= 0:
            return np.array(order), f"the ids, from {first}"
    return np.arange(len(numbers)), "the order of the nodes"


def _open_edges(path: Path, layout: Layout, numbers: dict[str, int]) -> GraphTable:
    """The table, with its roles found. Two columns are the ends, whatever their names."""
    given = dict(zip(ROLES["edges"], as_texts(layout.edge_columns), strict=False))
    table = GraphTable(path, "edges", given, set(map(as_whole, numbers)))
    for role, usual in ROLES["edges"].items():
        if named := table.take(() if role in table.roles else usual):
            table.roles[role] = named[0]
            table.skip(named)
            if table.name(named[0]) != table.header[named[0]]:
                raise table.error(table.header_line, f"two columns are named {role}. Rename one.")
    if lacking := [end for end in _ENDS if end not in table.roles]:
        if len(table.others) != len(lacking):
            columns = [at for at, name in enumerate(table.header) if name]
            ends = [at for at in columns if table.cells[at].isin(numbers).all()]
            # A column that numbers the edges may look like ids too.
            ends = sorted(sorted(ends, key=lambda at: ("edge" in plain(table.header[at]), at))[:2])
            example = list(map(table.name, dict.fromkeys([*ends, *columns])))[:3]
            raise DataError(
                f"{path} does not tell which columns have the edges' ends: {table.names(columns)}. "
                f"Name them, as in edge_columns={example[:2]!r}, and the weights too if there are "
                f"any, as in edge_columns={example!r}."
            )
        table.roles |= dict(zip(lacking, table.others, strict=True))
    table.skip(list(table.others))
    return table


def _weights(table: GraphTable, decimal: str | None) -> np.ndarray | None:
    if "weight" not in table.roles:
        return None
    cells = table.cells[[table.roles["weight"]]]
    return read_numbers(table, cells, decimal, lambda _: "Give every edge a weight.").ravel()


def _ends(table: GraphTable, numbers: dict[str, int]) -> np.ndarray:
    """The edges' ends as node numbers [2, edges]. 3.0 names the node 3, if no node is 3.0."""
    codes, names = pd.factorize(table.cells[[table.roles[x] for x in _ENDS]].to_numpy().ravel())
    whole = {as_whole(name): number for name, number in numbers.items()}

    def number_of(name: str) -> int:
        if name in numbers:
            return numbers[name]
        grouped = name.endswith(".000") and name.replace(".", "") in numbers  # 2, or 2000?
        return -1 if grouped or len(whole) < len(numbers) else whole.get(as_whole(name), -1)

    found: np.ndarray = np.fromiter(map(number_of, names), np.int64)[codes]
    for at in np.flatnonzero(found < 0)[:1]:
        message = _unknown_node(_ENDS[at % 2], names[codes[at]], numbers)
        raise table.error(table.cells.index[at // 2], message)
    return found.reshape(-1, 2).T


def _unknown_node(end: str, name: str, numbers: dict[str, int]) -> str:
    if not name:
        return f"the {end} is empty. Give a node's id, or delete the row."
    loose = plain(name).lstrip("0")
    remedy = "Add it, delete the edge, or set `id_column`."
    if near := next((x for x in numbers if plain(x).lstrip("0") == loose), None):
        remedy = f"Ids are text: did you mean {near!r}?"
    return f"the {end} {name[:80]!r} is not among the nodes' ids. {remedy}"
