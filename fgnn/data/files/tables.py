"""A folder with nodes.csv and edges.csv."""

from array import array
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from fgnn.data.files.labels import MISSING, without_point
from fgnn.data.files.raw import Places, Raw, check_limit
from fgnn.data.files.text import Numbers, Table, plain
from fgnn.data.splits import PARTS
from fgnn.errors import DataError, SettingError

SUFFIXES = (".csv", ".tsv", ".txt")
_STEMS = ("nodes", "edges")
_PART_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("", "none", "unused", "unlabeled", "unlabelled", *MISSING), ""),
}


def is_table(path: Path) -> bool:
    return path.stem.lower() in _STEMS and path.suffix.lower() in SUFFIXES


def find(folder: Path) -> list[Path]:
    """The files of the nodes and of the edges."""
    present, files = sorted(x for x in folder.iterdir() if is_table(x) and x.is_file()), []
    for stem in _STEMS:
        named = [path for path in present if path.stem.lower() == stem]
        named = [path for path in named if path.suffix.lower() == ".csv"] or named
        if not named:
            raise DataError(f"{folder} has no {stem}.csv. Add it, or point dataset.path elsewhere.")
        if len(named) > 1:
            raise DataError(f"{folder} has both {named[0].name} and {named[1].name}. Keep one.")
        files.append(named[0])
    return files


@dataclass
class _Nodes:
    index: dict[str, int] = field(default_factory=dict)  # by id
    lines: list[int] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    parts: list[str] = field(default_factory=list)
    features: sp.csr_array | None = None


def read(folder: Path, skip_columns: list[str], decimal: str | None) -> Raw:
    node_file, edge_file = find(folder)
    node_table = Table(
        node_file, {"id": ("nodeid", "node"), "label": ("labels", "class")}, {"split": ()}, "nodes"
    )
    edge_table = Table(
        edge_file,
        {"source": ("src", "from"), "target": ("dst", "to")},
        {"weight": ("weights", "edgeweight")},
        "edges",
    )
    nodes = _read_nodes(node_table, _feature_columns(node_table, skip_columns), decimal)
    edges, weights, lines = _read_edges(edge_table, nodes.index, decimal)
    parts = np.array(nodes.parts)
    return Raw(
        name=str(folder),
        nodes=Places(str(node_file), "line", nodes.lines),
        links=Places(str(edge_file), "line", lines),
        labels=np.array(nodes.labels, object),
        features=nodes.features,
        edges=edges,
        weights=weights,
        masks={part: (parts == part)[None] for part in PARTS},
        notes=node_table.notes + edge_table.notes,
    )


def _feature_columns(table: Table, skip_columns: list[str]) -> list[int]:
    names = {column: plain(table.header[column]) for column in table.other_columns()}
    for name in skip_columns:
        if plain(name) not in names.values():
            raise SettingError(f"dataset.skip_columns: {table.path} has no feature {name!r}.")
    skipped = set(map(plain, skip_columns))
    columns = [column for column, name in names.items() if name not in skipped]
    check_limit(table.path, len(columns), "features")
    if columns:
        table.notes.append(f"features from the columns {_listed(table, columns)}")
    return columns


def _listed(table: Table, columns: list[int]) -> str:
    names = [repr(table.header[column]) for column in columns]
    return ", ".join(names if len(names) <= 8 else [*names[:4], "…", *names[-3:]])


def _read_nodes(table: Table, columns: list[int], decimal: str | None) -> _Nodes:
    remedy = "Give a number, or list the column in dataset.skip_columns."
    nodes, values, numbers = _Nodes(), array("f"), Numbers(table, columns, decimal, remedy)
    for line, row in table:
        cells = {key: row[column].strip() for key, column in table.columns.items()}
        name, part = cells["id"], cells.get("split", "")
        if not name:
            raise table.error(line, "the id is empty. Give the node one, or delete the row.")
        if name in nodes.index:
            first = nodes.lines[nodes.index[name]]
            raise table.error(line, f"the id {name!r} is in line {first} too. List a node once.")
        if plain(part) not in _PART_NAMES:
            raise table.error(line, f"the split is {part!r}. Give train, val, test or nothing.")
        nodes.index[name] = len(nodes.lines)
        nodes.lines.append(line)
        nodes.labels.append(cells["label"])
        nodes.parts.append(_PART_NAMES[plain(part)])
        values.extend(numbers.read(line, row))
    numbers.check_marks()
    if not nodes.lines:
        raise DataError(f"{table.path} has no row below its header. List the nodes there.")
    if columns:
        x = np.frombuffer(values, np.float32).reshape(-1, len(columns))
        if not nodes.labels[-1] and x[-1].any() and np.allclose(x[-1], x[:-1].sum(0), rtol=1e-4):
            raise table.error(nodes.lines[-1], "the row is the total of the others. Delete it.")
        nodes.features = sp.csr_array(x)
    return nodes


def _read_edges(
    table: Table, index: dict[str, int], decimal: str | None
) -> tuple[np.ndarray, np.ndarray | None, "array[int]"]:
    """The edges [2, edges], their weights and their lines."""
    if others := table.other_columns():
        table.notes.append(f"columns of {table.path.name}, skipped: {_listed(table, others)}")
    weighted = [table.columns["weight"]] if "weight" in table.columns else []
    numbers = Numbers(table, weighted, decimal, "Give a number, or delete the column.")
    whole = {without_point(name): node for name, node in index.items()}
    if len(whole) < len(index):  # 1 and 1.0 are two nodes
        whole = {}
    ends, weights, lines = array("q"), array("f"), array("q")
    for line, row in table:
        for end in ("source", "target"):
            name = row[table.columns[end]].strip()
            node = index[name] if name in index else whole.get(without_point(name))
            grouped = name not in index and name.endswith(".000") and name.replace(".", "") in index
            if node is None or grouped:  # 2.000 may be 2 or 2000
                raise table.error(line, _unknown_node(end, name, index))
            ends.append(node)
        if weighted:
            weights.extend(numbers.read(line, row))
        lines.append(line)
    numbers.check_marks()
    return np.array(ends).reshape(-1, 2).T, np.array(weights) if weighted else None, lines


def _unknown_node(end: str, name: str, index: dict[str, int]) -> str:
    if not name:
        return f"the {end} is empty. Give a node's id, or delete the row."
    loose = plain(name).lstrip("0")
    near = next((x for x in index if x.casefold().lstrip("0") == loose), None)
    remedy = f"Ids are text: did you mean {near!r}?" if near else "Add it, or delete the edge."
    return f"the {end} {name[:80]!r} is not among the nodes' ids. {remedy}"
