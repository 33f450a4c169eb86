"""Read the ids, the labels, the split and the features from a table of nodes."""

import re
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from fgnn.data.files.columns import ROLES, GraphTable, plain
from fgnn.data.files.labels import MISSING, as_whole
from fgnn.data.files.numbers import is_number, is_vector, read_numbers, read_vectors
from fgnn.data.files.raw import Layout, Nodes, as_texts, check_limit
from fgnn.data.splits import MIN_CLASS_SIZE, PARTS
from fgnn.errors import DataError

_PART_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("", "none", "unused", "unlabeled", "unlabelled", *MISSING), ""),
}
_MASK_NAME = re.compile(
    r"(?:is|in|mask)?\W?(train|val|dev|test)(?:ing|id|idation)?\W?(?:mask|set|split)?\d*"
)
_YES, _NO = ("1", "true", "t", "yes", "x"), ("0", "false", "f", "no", "")


def open_nodes(path: Path, layout: Layout) -> GraphTable:
    """The table, with its `id` and `label` columns found, and the skipped ones taken out."""
    keys = {"id": layout.id_column, "label": layout.label_column}
    table = GraphTable(path, "nodes", {role: str(x) for role, x in keys.items() if x is not None})
    if table.cells.empty:
        raise DataError(f"{path} has no row below its header. List the nodes there.")
    table.skip([at for name in as_texts(layout.skip_columns) for at in table.find(name)])
    for place, (role, usual) in enumerate(ROLES["nodes"].items(), 1):
        is_pair = not table.has_header and len(table.header) == 2
        if role == "id" and role not in table.roles and "id" in table.others.values():
            usual = ("id",)  # and `node` is then a feature
        named = table.take([str(place)] if is_pair else usual)
        if role not in table.roles:
            table.roles[role] = _choose(table, role, named)
        table.skip(named)
    check_limit(path, len(table.others), "features")
    return table


def _choose(table: GraphTable, role: str, named: list[int]) -> int:
    """The one column among those with a usual name, or else an error that lists the candidates."""
    cells = table.cells
    if role == "label":  # Gephi, GML and GEXF call a node's own name its label
        named = [at for at in named if cells[at][cells[at] != ""].duplicated().any()]
    if len(named) == 1:
        return named[0]
    if role == "id":
        candidates = [at for at in cells if cells[at].is_unique]
    else:  # classes are more often words than features are, and more often come last
        few = [at for at in table.others if _may_be_classes(table, at)]
        candidates = sorted(few, key=lambda at: (is_number(cells[at].iat[0]), -at))
    if not (candidates := named or candidates):
        kind = "a different id in each row" if role == "id" else "labels that several nodes share"
        raise DataError(
            f"{table.path} has no column with {kind}, among {table.names(list(cells))}. "
            f"Add one, or set `{role}_column`."
        )
    numbers = " If line 1 is no header, give columns by their numbers." * (not table.roles)
    raise DataError(
        f"{table.path} does not tell which column has the {role}s: {table.names(candidates)}. "
        f"Name it, as in {role}_column={table.name(candidates[0])!r}.{numbers * table.has_header}"
    )


def _may_be_classes(table: GraphTable, column: int) -> bool:
    is_split = table.others[column] == "split" or _MASK_NAME.fullmatch(table.others[column])
    return not is_split and 1 < table.cells[column].nunique() <= len(table.cells) / MIN_CLASS_SIZE


def number_nodes(table: GraphTable) -> dict[str, int]:
    """Each node's number, by its id."""
    ids = table.cells[table.roles["id"]]
    for line in ids.index[ids == ""][:1]:
        raise table.error(line, "the id is empty. Give the node one, or delete the row.")
    for line, name in ids[ids.duplicated()].head(1).items():
        first = f"{table.unit} {(ids == name).idxmax()}"
        raise table.error(line, f"the id {name!r} is in {first} too. List a node once.")
    return {name: number for number, name in enumerate(ids.tolist())}


def read_nodes(table: GraphTable, layout: Layout) -> Nodes:
    """The labels, the split and the features in a table from `open_nodes`."""
    labels, masks = table.cells[table.roles["label"]].to_numpy(object), _take_masks(table)
    features, names = _read_features(table, layout) if table.others else (None, [])
    ids = table.cells[table.roles["id"]].to_numpy(object)
    return Nodes(table.locations, labels, masks, features, tuple(names), ids)


def _take_masks(table: GraphTable) -> dict[str, np.ndarray]:
    """For each part of the table's own split, masks [splits, nodes]."""
    masks, columns = _mask_columns(table)
    table.take([table.others[at] for at in columns])
    if len(split := table.take(["split"])) + (len(masks) > 1) > 1:
        raise DataError(
            f"{table.path} has two splits, in the columns {table.names(split + columns)}. "
            "List those of one in `skip_columns`."
        )
    if len(masks) > 1:
        return masks
    table.skip(columns)  # one part is no split
    if not split:
        return {}
    written = table.cells[split[0]]
    parts = written.map({name: _PART_NAMES.get(plain(name)) for name in written.unique()})
    for line, name in written[parts.isna()].head(1).items():
        raise table.error(line, f"the split is {name!r}. Give train, val, test or nothing.")
    return {part: (parts == part).to_numpy()[None] for part in PARTS}


def _mask_columns(table: GraphTable) -> tuple[dict[str, np.ndarray], list[int]]:
    """The masks of each part, and their columns.

    Columns such as `train` and `test` may be features, as in a bag of words. Without `mask` in a
    name, they are a split only if they act as one.
    """
    masks: dict[str, dict[int, np.ndarray]] = {}
    for at, name in table.others.items():
        if not (match := _MASK_NAME.fullmatch(name)):
            continue
        cells = table.cells[at].map(lambda cell: as_whole(cell).casefold())
        if (odd := cells[~cells.isin(_YES + _NO)]).empty:
            masks.setdefault(_PART_NAMES[match[1]], {})[at] = cells.isin(_YES).to_numpy()
        elif "mask" in name:
            remedy = "Give 0 or 1, or list it in `skip_columns`."
            raise table.error(odd.index[0], f"{table.names([at])} is {odd.iat[0]!r}. {remedy}")
    is_split = len(masks) > 1 and "train" in masks
    if is_split and not any("mask" in table.others[at] for x in masks.values() for at in x):
        parts = np.sum([next(iter(x.values())) for x in masks.values()], 0)  # of each node
        is_split = parts.max() == 1 and (len(masks) == len(PARTS) or parts.min() == 1)
        is_split &= "split" not in table.others.values()
    columns = [at for x in masks.values() for at in x if is_split or "mask" in table.others[at]]
    return {part: np.stack([*x.values()]) for part, x in masks.items() if is_split}, columns


def _read_features(table: GraphTable, layout: Layout) -> tuple[sp.csr_array, list[str]]:
    """The `others` as features, and their names. Vectors in one cell follow the plain columns."""
    first = table.cells.iloc[0]
    # 100,200,110 is also one number, so a cell with several commas is judged with those below it.
    sample = {at: 50 if first[at].count(",") > 1 else 1 for at in table.others}
    packed = [at for at, rows in sample.items() if any(map(is_vector, table.cells[at].head(rows)))]
    single = [at for at in table.others if at not in packed]

    def remedy(column: int) -> str:
        texts = dict.fromkeys([column, *(at for at in single if not is_number(first[at]))])
        skipped = [*as_texts(layout.skip_columns), *map(table.header.__getitem__, texts)]
        advice = f"Give a number, or set skip_columns={skipped!r}."
        if layout.label_column is None and _may_be_classes(table, column):
            advice += f" If it has the classes, set label_column={table.name(column)!r}."
        return advice

    blocks = [read_numbers(table, table.cells[single], layout.decimal, remedy)]
    names = [table.header[at] for at in single]
    for at in packed:
        blocks.append(read_vectors(table, table.cells[at]))
        names += [f"{table.header[at]}[{entry}]" for entry in range(blocks[-1].shape[1])]
    x, last_label = np.hstack(blocks), table.cells[table.roles["label"]].iat[-1]
    if not last_label and x[-1].any() and np.allclose(x[-1], x[:-1].sum(0), rtol=1e-4):
        raise table.error(table.cells.index[-1], "the row is the total of the others. Delete it.")
    return sp.csr_array(x), names
