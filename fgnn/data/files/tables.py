"""Read a graph from a folder with a table of nodes and a table of edges."""

import re
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp

from fgnn.data.files.labels import MISSING, without_point
from fgnn.data.files.numbers import read_numbers
from fgnn.data.files.raw import Locations, RawGraph, check_limit
from fgnn.data.splits import PARTS
from fgnn.errors import DataError, SettingError
from fgnn.tables import Table

SUFFIXES = (".csv", ".tsv", ".txt")
# For each table, its columns' roles and the names that they go by. The first two are required.
_ROLES: dict[str, dict[str, tuple[str, ...]]] = {
    "nodes": {
        "id": ("id", "nodeid", "node"),
        "label": ("label", "labels", "class"),
        "split": ("split",),
    },
    "edges": {
        "source": ("source", "src", "from"),
        "target": ("target", "dst", "to"),
        "weight": ("weight", "weights", "edgeweight"),
    },
}
_PART_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("", "none", "unused", "unlabeled", "unlabelled", *MISSING), ""),
}


def is_table(path: Path) -> bool:
    """Whether the file is named as a table of nodes or of edges."""
    return path.stem.lower() in _ROLES and path.suffix.lower() in SUFFIXES


def find(folder: Path) -> list[Path]:
    """The folder's table of nodes and its table of edges."""
    present, files = sorted(x for x in folder.iterdir() if is_table(x) and x.is_file()), []
    for stem in _ROLES:
        named = [path for path in present if path.stem.lower() == stem]
        named = [path for path in named if path.suffix.lower() == ".csv"] or named
        if not named:
            raise DataError(f"{folder} has no {stem}.csv. Add it, or point `path` elsewhere.")
        if len(named) > 1:
            raise DataError(f"{folder} has both {named[0].name} and {named[1].name}. Keep one.")
        files.append(named[0])
    return files


def read(folder: Path, skip_columns: list[str], decimal: str | None) -> RawGraph:
    """Read the two tables of a folder.

    Args:
        folder: Holds nodes.csv and edges.csv.
        skip_columns: The columns of the nodes' table that are no features.
        decimal: `point` or `comma`. None infers it for each table.
    """
    node_table, edge_table = map(_GraphTable, find(folder), _ROLES, _ROLES.values())
    feature_columns = _feature_columns(node_table, skip_columns)
    nodes = node_table.read_cells()
    node_numbers = _number_nodes(node_table, nodes)
    masks = _masks(node_table, nodes)
    features = _features(node_table, nodes, feature_columns, decimal) if feature_columns else None

    edges, weights = edge_table.read_cells(), None
    edge_index = _edge_index(edge_table, edges, node_numbers)
    if "weight" in edge_table.roles:
        cells, remedy = edges[[edge_table.roles["weight"]]], "Give a number, or delete the column."
        weights = read_numbers(edge_table, cells, decimal, remedy).ravel()
    if edge_table.others:
        skipped = _listed(edge_table, edge_table.others)
        edge_table.notes.append(f"columns of {edge_table.path.name}, skipped: {skipped}")
    return RawGraph(
        name=str(folder),
        node_locations=Locations(str(node_table.path), "line", nodes.index),
        edge_locations=Locations(str(edge_table.path), "line", edges.index),
        labels=nodes[node_table.roles["label"]].to_numpy(object),
        features=features,
        edges=edge_index,
        weights=weights,
        masks=masks,
        notes=node_table.notes + edge_table.notes,
    )


def _plain(name: str) -> str:
    """Spell a name without case, spaces or underscores: `Node ID ` → `nodeid`."""
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", name).casefold())


class _GraphTable(Table):
    """A table within the size limits, with the position of each column.

    Attributes:
        roles: The column of each role that is there.
        others: All other named columns. pandas and R leave their row numbers without a name.
    """

    def __init__(self, path: Path, rows_are: str, roles: dict[str, tuple[str, ...]]) -> None:
        check_limit(path, path.stat().st_size, "bytes in a table")
        check_limit(path, max(map(path.read_bytes().count, b"\n\r")) - 1, rows_are)
        role_of = {name: role for role, names in roles.items() for name in names}
        super().__init__(path, list(roles)[:2], lambda name: role_of.get(_plain(name), ""))

        header = [_plain(name) for name in self.header]
        self.roles: dict[str, int] = {}
        for name, role in role_of.items():
            if name in header and role not in self.roles:
                if header.count(name) > 1:
                    raise self.error(self.header_line, f"two columns are named {role}. Rename one.")
                self.roles[role] = header.index(name)
        named = [at for at, name in enumerate(self.header) if re.match(r"(?!Unnamed: \d|$)", name)]
        self.others = [at for at in named if at not in self.roles.values()]
        if len(named) < len(header):
            self.notes.append(f"columns without a name in {path.name}, skipped")


def _listed(table: Table, columns: list[int]) -> str:
    names = [repr(table.header[column]) for column in columns]
    return ", ".join(names if len(names) <= 8 else [*names[:4], "…", *names[-3:]])


def _feature_columns(table: _GraphTable, skip_columns: list[str]) -> list[int]:
    names = {column: _plain(table.header[column]) for column in table.others}
    for name in skip_columns:
        if _plain(name) not in names.values():
            raise SettingError(f"{table.path} has no feature {name!r}. Correct `skip_columns`.")
    skipped = set(map(_plain, skip_columns))
    columns = [column for column, name in names.items() if name not in skipped]
    check_limit(table.path, len(columns), "features")
    return columns


def _number_nodes(table: _GraphTable, nodes: pd.DataFrame) -> dict[str, int]:
    """Each node's number, by its id."""
    ids = nodes[table.roles["id"]]
    if ids.empty:
        raise DataError(f"{table.path} has no row below its header. List the nodes there.")
    for line in ids.index[ids == ""][:1]:
        raise table.error(line, "the id is empty. Give the node one, or delete the row.")
    for line, name in ids[ids.duplicated()].head(1).items():
        first = (ids == name).idxmax()
        raise table.error(line, f"the id {name!r} is in line {first} too. List a node once.")
    return {name: number for number, name in enumerate(ids.tolist())}


def _masks(table: _GraphTable, nodes: pd.DataFrame) -> dict[str, np.ndarray]:
    """For each part of the table's own split, a mask [1, nodes]."""
    if "split" not in table.roles:
        return {}
    written = nodes[table.roles["split"]]
    parts = written.map({name: _PART_NAMES.get(_plain(name)) for name in written.unique()})
    for line, name in written[parts.isna()].head(1).items():
        raise table.error(line, f"the split is {name!r}. Give train, val, test or nothing.")
    return {part: (parts == part).to_numpy()[None] for part in PARTS}


def _features(
    table: _GraphTable, nodes: pd.DataFrame, columns: list[int], decimal: str | None
) -> sp.csr_array:
    remedy = "Give a number, or list the column in `skip_columns`."
    x = read_numbers(table, nodes[columns], decimal, remedy)
    last_label = nodes[table.roles["label"]].iat[-1]
    if not last_label and x[-1].any() and np.allclose(x[-1], x[:-1].sum(0), rtol=1e-4):
        raise table.error(nodes.index[-1], "the row is the total of the others. Delete it.")
    table.notes.append(f"features from the columns {_listed(table, columns)}")
    return sp.csr_array(x)


def _edge_index(table: _GraphTable, edges: pd.DataFrame, numbers: dict[str, int]) -> np.ndarray:
    """The edges' ends as node numbers [2, edges]. 3.0 names the node 3, if no node is 3.0."""
    ends = ("source", "target")
    codes, names = pd.factorize(edges[[table.roles[end] for end in ends]].to_numpy().ravel())
    whole = {without_point(name): number for name, number in numbers.items()}

    def number_of(name: str) -> int:
        if name in numbers:
            return numbers[name]
        grouped = name.endswith(".000") and name.replace(".", "") in numbers  # 2, or 2000?
        return -1 if grouped or len(whole) < len(numbers) else whole.get(without_point(name), -1)

    found: np.ndarray = np.fromiter(map(number_of, names), np.int64)[codes]
    for at in np.flatnonzero(found < 0)[:1]:
        message = _unknown_node(ends[at % 2], names[codes[at]], numbers)
        raise table.error(edges.index[at // 2], message)
    return found.reshape(-1, 2).T


def _unknown_node(end: str, name: str, numbers: dict[str, int]) -> str:
    if not name:
        return f"the {end} is empty. Give a node's id, or delete the row."
    loose = _plain(name).lstrip("0")
    near = next((x for x in numbers if x.casefold().lstrip("0") == loose), None)
    remedy = f"Ids are text: did you mean {near!r}?" if near else "Add it, or delete the edge."
    return f"the {end} {name[:80]!r} is not among the nodes' ids. {remedy}"
