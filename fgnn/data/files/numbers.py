"""Read a table's columns as numbers, with a decimal point or a decimal comma."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from fgnn.tables import Table

_BLOCK = 10_000  # cells that are converted at once
# A spreadsheet separates with semicolons where its decimal mark is the comma.
_MARK_BY_SEPARATOR = {";": ",", ",": "."}
_MAY_BE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?")


def read_numbers(
    table: Table, cells: pd.DataFrame, decimal: str | None, remedy: Callable[[int], str]
) -> np.ndarray:
    """Convert text cells to a float32 array of the same shape.

    pandas' own conversion has to be told the decimal mark, and takes an empty cell for NaN.

    Args:
        table: The table that the cells come from.
        cells: Some columns of `table.read_cells()`. All must use the same decimal mark.
        decimal: `point` or `comma`. None infers it, and refuses to guess.
        remedy: What to advise, given the column of a cell that is no finite number.
    """
    comma = decimal == "comma" if decimal else _infer_decimal_mark(table, cells) == ","
    blocks = np.array_split(cells.to_numpy().ravel(), cells.size // _BLOCK + 1)
    values = np.concatenate([_parse(x.tolist(), comma) for x in blocks]).reshape(cells.shape)
    for row, column in np.argwhere(~np.isfinite(values))[:1]:
        cell, name = cells.iat[row, column], table.header[cells.columns[column]]
        found = f"holds {cell[:40]!r}, which is no finite number" if cell else "is empty"
        found += f" with decimal={decimal!r}" if cell and decimal else ""
        advice = remedy(cells.columns[column])
        raise table.error(cells.index[row], f"the column {name!r} {found}. {advice}")
    return values


def read_vectors(table: Table, cells: pd.Series) -> np.ndarray:
    """Convert a column whose cells are lists of numbers to a float32 array [rows, length]."""
    vectors: list[np.ndarray] = []
    for line, cell in cells.items():
        vectors.append(vector := _parse(_entries(cell), comma=False))
        if len(vector) != len(vectors[0]) or not np.isfinite(vector).all():
            raise table.error(
                line,
                f"the column {table.header[cells.name]!r} holds {cell[:40]!r}, and not "
                f"{len(vectors[0])} numbers as in its first row. Give all features, also zeros.",
            )
    return np.stack(vectors)


def is_number(cell: str) -> bool:
    """Whether the cell is one number, with either decimal mark."""
    return any(np.isfinite(_parse([cell], comma)[0]) for comma in (False, True))


def is_vector(cell: str) -> bool:
    """Whether the cell is a list of numbers, such as `0,1,0` or `[0.5 2]`."""
    return not is_number(cell) and bool(np.isfinite(_parse(_entries(cell), comma=False)).all())


def _entries(cell: str) -> list[str]:
    """Round brackets may mean a negative number, unless they hold a tuple as Python writes it."""
    is_list = re.fullmatch(r"\[.*]|\{.*}|\(.*, .*\)", cell, re.DOTALL)
    return re.split(r"[,;\s]+", cell[1:-1].strip() if is_list else cell)


def _infer_decimal_mark(table: Table, cells: pd.DataFrame) -> str:
    """A mark may group thousands, unless the separator or a number such as 0.5 rules that out."""
    comma, point = (next(_with_last_mark(cells, mark), "") for mark in ",.")
    mark, text = (",", comma) if comma else (".", point)
    doubtful = map(_MAY_BE_THOUSANDS.fullmatch, _with_last_mark(cells, mark))
    if comma and point:
        other = f"{table.unit} {_line_of(cells, point)}"
        cause = f"both commas and points occur, in {comma} here and {point} in {other}"
    elif text and mark != _MARK_BY_SEPARATOR.get(table.separator) and all(doubtful):
        cause = f"the {mark!r} in {text} may mark decimals or thousands"
    else:
        return mark
    raise table.error(_line_of(cells, text), f"{cause}. Set `decimal` to comma or point.")


def _with_last_mark(cells: pd.DataFrame, mark: str) -> Iterator[str]:
    """The numbers whose last mark is this one, as the point is in 1,234.5."""
    number = re.compile(rf"[-+−\d\s.,']*[{mark}]\d*([eE][-+−]?\d+)?")
    return (text for text in cells.to_numpy().flat if mark in text and number.fullmatch(text))


def _line_of(cells: pd.DataFrame, text: str) -> int:
    return int((cells == text).any(axis=1).idxmax())


def _parse(texts: list[str], comma: bool) -> np.ndarray:
    """Convert cells to float32, with NaN for what is no number."""
    # They are normalised as one text, for speed. Python would read 4_5 as 45.
    text = unicodedata.normalize("NFKC", "\0".join(texts)).replace("−", "-").replace("_", "?")
    if comma:
        text = text.translate(str.maketrans(",.", ".,"))
    with np.errstate(over="ignore"):  # too large a number is refused as infinite
        return np.fromiter(map(_to_float, text.split("\0")), np.float32, len(texts))


def _to_float(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        if _GROUPED.fullmatch(text):
            return float(re.sub(r"[, ']", "", text))
        return {"true": 1, "false": 0}.get(text.casefold(), math.nan)
