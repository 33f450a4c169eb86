"""Read a table's columns as numbers, as vectors, as the parts of a split, or as nodes' ids."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_integer_dtype, is_numeric_dtype

from fgnn.data.files.columns import Columns, plain
from fgnn.data.files.labels import MISSING, as_whole
from fgnn.data.files.raw import as_text
from fgnn.data.splits import PARTS
from fgnn.errors import DataError
from fgnn.tables import is_number, parse_number

# A spreadsheet separates with semicolons where its decimal mark is the comma.
_MARK_BY_SEPARATOR = {";": ",", ",": "."}
_MAY_BE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_PART_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("", "none", "unused", "unlabeled", "unlabelled", *MISSING), ""),
}
MASK_NAME = re.compile(
    r"(?:is|in|mask)?\W?(train|val|dev|test)(?:ing|id|idation)?\W?(?:mask|set|split)?\d*"
)
_YES, _NO = ("1", "true", "t", "yes", "x"), ("0", "false", "f", "no", "")


def read_numbers(
    table: Columns, columns: list[int], remedy: Callable[[int], str]
) -> dict[int, np.ndarray]:
    """Each column as float32 [rows], or as [rows, length] for lists of features, which come last.

    Args:
        table: Its layout may give the decimal mark, which is otherwise inferred.
        columns: Their positions. All must use the same decimal mark.
        remedy: What to advise, given the column of a cell that is no finite number.
    """
    packed = [at for at in columns if table.rows_are != "edges" and _has_vectors(table.cells[at])]
    single = [at for at in columns if at not in packed]
    texts = [at for at in single if not is_numeric_dtype(table.cells[at])]
    comma = (table.layout.decimal or _decimal_mark(table, texts)) in ("comma", ",")
    with np.errstate(over="ignore"):  # too large a number is refused as infinite
        numbers = {at: _numbers(table, at, comma, remedy) for at in single}
        return numbers | {at: _vectors(table, at) for at in packed}


def _numbers(table: Columns, at: int, comma: bool, remedy: Callable[[int], str]) -> np.ndarray:
    cells = table.cells[at]
    if not is_numeric_dtype(cells):
        cells = cells.map(lambda cell: parse_number(cell, comma))
    values: np.ndarray = cells.to_numpy(np.float32, na_value=np.nan)

    def fault(row: int) -> str:
        text, mark = as_text(table.cells[at]).iat[row][:40], "comma" if comma else "point"
        found = f"holds {text!r}, which is no finite number with a decimal {mark}"
        return f"the column {table.header[at]!r} {found if text else 'is empty'}. {remedy(at)}"

    table.locations.refuse(~np.isfinite(values), fault)
    return values


def _vectors(table: Columns, at: int) -> np.ndarray:
    rows = [as_vector(cell) for cell in table.cells[at]]
    faulty = [len(x) != len(rows[0]) or not np.isfinite(x).all() for x in rows]
    fault = f"holds not {len(rows[0])} numbers as in its first row. Give all features, also zeros."
    table.locations.refuse(faulty, lambda _: f"the column {table.header[at]!r} {fault}")
    return np.stack(rows)


def as_vector(cell: Any) -> np.ndarray:
    """The entries of a list, or of a text such as `0,1,0` or `[0.5 2]`."""
    if isinstance(cell, list) and set(map(type, cell)) <= {float, int, bool}:
        return np.array(cell, np.float32)
    # Round brackets may mean a negative number, unless they hold a tuple as Python writes it.
    text = str(cell)[1:-1] if re.fullmatch(r"(?s)\[.*]|\{.*}|\(.*, .*\)", str(cell)) else str(cell)
    return np.fromiter(map(parse_number, re.split(r"[,;\s]+", text.strip())), np.float32)


def _has_vectors(cells: pd.Series) -> bool:
    # 100,200,110 is also one number, so a cell with several commas is judged with those below it.
    sample = cells.head(50) if str(cells.iat[0]).count(",") > 1 else [cells.iat[0]]
    return any(not is_number(cell) and np.isfinite(as_vector(cell)).all() for cell in sample)


def _decimal_mark(table: Columns, columns: list[int]) -> str:
    """A mark may group thousands, unless the separator or a number such as 0.5 rules that out."""
    cells = table.cells[columns]
    texts = dict.fromkeys(x for x in cells.to_numpy().flat if isinstance(x, str))
    commas, points = (_with_last_mark(list(texts), mark) for mark in ",.")
    mark, marked = (",", commas) if commas else (".", points)
    is_usual = mark == _MARK_BY_SEPARATOR.get(table.separator)
    if commas and points:
        other = table.locations.name(cells.isin(points).any(axis=1).argmax())
        cause = f"both commas and points occur, in {commas[0]} here and {points[0]} in {other}"
    elif marked and not is_usual and all(map(_MAY_BE_THOUSANDS.fullmatch, marked)):
        cause = f"the {mark!r} in {marked[0]} may mark decimals or thousands"
    else:
        return mark
    row = cells.isin(marked).any(axis=1).argmax()
    raise table.locations.error(row, f"{cause}. Set `decimal` to comma or point.")


def _with_last_mark(texts: list[str], mark: str) -> list[str]:
    """The numbers whose last mark is this one, as the point is in 1,234.5."""
    number = re.compile(rf"[-+−\d\s.,']*[{mark}]\d*([eE][-+−]?\d+)?")
    return [text for text in texts if mark in text and number.fullmatch(text)]


def take_masks(table: Columns) -> dict[str, np.ndarray]:
    """Take the table's own split out of its `others`: for each part, masks [splits, nodes]."""
    masks, columns = _mask_columns(table)
    table.take([table.others[at] for at in columns])
    if len(split := table.take(["split"])) + bool(masks) > 1:
        found = f"{table.path} has two splits, in the columns {table.names(split + columns)}"
        raise DataError(f"{found}. List those of one in `skip_columns`.")
    table.skip([] if masks else columns)  # one part is no split
    if not split:
        return masks
    parts = _converted(table.cells[split[0]], lambda name: _PART_NAMES.get(plain(name), name))
    odd, remedy = ~np.isin(parts, ["", *PARTS]), "Give train, val, test or nothing."
    table.locations.refuse(odd, lambda at: f"the split is '{parts[at]}'. {remedy}")
    return {part: (parts == part)[None] for part in PARTS}


def _mask_columns(table: Columns) -> tuple[dict[str, np.ndarray], list[int]]:
    """The masks of each part if they make a split, and the columns that are no features.

    Columns such as `train` and `test` may be features, as in a bag of words. Without `mask` in a
    name, they are a split only if they act as one.
    """
    masks: dict[str, dict[int, np.ndarray]] = {}
    for at, name in table.others.items():
        if (match := MASK_NAME.fullmatch(name)) and (mask := _mask(table, at)) is not None:
            masks.setdefault(_PART_NAMES[match[1]], {})[at] = mask
    columns = [at for part in masks.values() for at in part]
    declared = [at for at in columns if "mask" in table.others[at]]
    is_split = len(masks) > 1 and "train" in masks
    if is_split and not declared:
        parts = np.sum([next(iter(x.values())) for x in masks.values()], 0)  # of each node
        is_split = parts.max() == 1 and (len(masks) == len(PARTS) or parts.min() == 1)
        is_split &= "split" not in table.others.values()
    if not is_split:
        return {}, declared
    return {part: np.stack([*x.values()]) for part, x in masks.items()}, columns


def _mask(table: Columns, at: int) -> np.ndarray | None:
    """The column as truth values [nodes], or None if it has others and is not called a mask."""
    cells = _converted(table.cells[at], lambda cell: as_whole(cell).casefold())
    odd, remedy = ~np.isin(cells, _YES + _NO), "Give 0 or 1, or list it in `skip_columns`."
    if "mask" in table.others[at]:
        table.locations.refuse(odd, lambda row: f"{table.names([at])} is '{cells[row]}'. {remedy}")
    return None if odd.any() else np.isin(cells, _YES)


def read_ids(table: Columns) -> pd.Index:
    """The ids in the table's `id` column, each of which must be there once."""
    cells, rows = table.cells[table.roles["id"]], table.locations
    is_whole = is_integer_dtype(cells) and not cells.hasnans
    ids = pd.Index(cells.to_numpy() if is_whole else as_text(cells))
    rows.refuse(ids == "", lambda _: "the id is empty. Give the node one, or delete the row.")

    def repeated(at: int) -> str:
        first = rows.name(int(np.argmax(ids == ids[at])))
        return f"the id {str(ids[at])!r} is in {first} too. List a node once, with one label."

    rows.refuse(ids.duplicated(), repeated)
    return ids


def node_numbers(table: Columns, role: str, ids: pd.Index) -> np.ndarray:
    """The position among `ids` of the node that each row names in the column with this `role`."""
    cells = table.cells[table.roles[role]]
    if is_numeric_dtype(cells):
        numbers = ids.get_indexer(cells)
    else:  # the ids come first, so that their codes are their positions
        texts = pd.concat([pd.Series(ids, dtype="string"), cells.astype("string")])
        numbers = pd.factorize(texts)[0][len(ids) :]
    if (missed := (numbers < 0) | (numbers >= len(ids))).any():
        numbers[missed] = _converted(cells[missed], position_among(ids))
    table.locations.refuse(numbers < 0, lambda at: _unknown(role, as_text(cells).iat[at], ids))
    return np.asarray(numbers, np.int64)


def position_among(ids: pd.Index) -> Callable[[str], int]:
    """A function from an id to its position, or −1. 3.0 names the node 3, if no node is 3.0."""
    exact = {name: at for at, name in enumerate(map(str, ids))}
    whole = {as_whole(name): at for name, at in exact.items()}

    def position(name: str) -> int:
        is_grouped = name.endswith(".000") and name.replace(".", "") in exact  # 2, or 2000?
        is_doubtful = is_grouped or len(whole) < len(exact)
        return exact.get(name, -1 if is_doubtful else whole.get(as_whole(name), -1))

    return position


def _converted(cells: pd.Series, convert: Callable[[str], Any]) -> np.ndarray:
    """What `convert` gives for the text of each cell. It is called once for each distinct one."""
    codes, texts = pd.factorize(cells.astype("string").fillna(""))
    converted: np.ndarray = np.array([convert(text) for text in as_text(texts)])[codes]
    return converted


def _unknown(role: str, name: str, ids: pd.Index) -> str:
    if not name:
        return f"the {role} is empty. Give a node's id, or delete the row."
    loose = plain(name).lstrip("0")
    remedy = "Add it, delete the row, or set `id_column` or `header`."
    if near := next((x for x in map(str, ids) if plain(x).lstrip("0") == loose), None):
        remedy = f"Ids are text: did you mean {near!r}?"
    return f"the {role} {name[:80]!r} is not among the nodes' ids. {remedy}"
