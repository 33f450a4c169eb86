"""Read a delimited text file into a DataFrame, however a spreadsheet or a script has saved it."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import chardet
import numpy as np
import pandas as pd

from fgnn.errors import DataError

HEADER_WITHIN_LINES = 50
MAX_PADDED_CELLS = 10**7
_SEPARATORS = "\t;|, "  # a comma or a space may stand inside a cell, so they come last
_REMARK = re.compile(r"# |\(\d+ rows?\)|\w+: |```")  # as under a table
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?")
_SWAP_MARKS = str.maketrans(",.", ".,")

Rows = dict[int, list[str]]  # the cells of some rows, by their numbers from 1


class NotTableError(DataError):
    """A file that is no text, or that lacks the required columns."""


def guess_encoding(content: bytes) -> str | None:
    """The encoding of a file's `content`, or None if it is no text."""
    # A table is mostly digits and repeats, which mislead the detector, so it sees each word that
    # is not ASCII once. UTF-16 and binary files are told by their zero bytes, and stay whole.
    words = (x for x in dict.fromkeys(re.findall(rb"[@-\xff]+", content)) if not x.isascii())
    sample = content if b"\0" in content else b" ".join(words)
    era = chardet.EncodingEra.MODERN_WEB  # a few words would often pass for DOS or EBCDIC
    return chardet.detect(sample, encoding_era=era, max_bytes=len(sample) + 1)["encoding"]


def decode(path: Path, content: bytes, encoding: str | None) -> str:
    """The text in the `content` of the file `path`, with composed accents and Unix line ends."""
    if encoding is None:
        raise NotTableError(f"{path} is not a text file. Save it as CSV UTF-8.")
    try:
        text = io.TextIOWrapper(io.BytesIO(content), str(encoding)).read()
    except (UnicodeError, LookupError) as error:
        raise NotTableError(f"{path}: {error}. Save it as UTF-8, or set `encoding`.") from error
    # Joined files have a byte-order mark at each seam, and pandas compares texts up to a NUL.
    return unicodedata.normalize("NFC", text.replace("\ufeff", "").replace("\0", "␀"))


def parse_number(cell: object, comma: bool = False) -> float:
    """A cell's number, or NaN. `true` is 1, `false` is 0, and digits may be grouped in threes.

    Args:
        cell: A text, or a value of any other type.
        comma: Whether a text has a decimal comma, and not a point.
    """
    # Python would read 4_5 as 45.
    text = unicodedata.normalize("NFKC", str(cell)).replace("−", "-").replace("_", "?")
    if comma and isinstance(cell, str):
        text = text.translate(_SWAP_MARKS)
    try:
        return float(text)
    except ValueError:
        if _GROUPED.fullmatch(text):
            return float(re.sub(r"[, ']", "", text))
        return {"true": 1.0, "false": 0.0}.get(text.casefold(), np.nan)


def is_number(cell: object) -> bool:
    """Whether the cell is one finite number, with either decimal mark."""
    return any(np.isfinite(parse_number(cell, comma)) for comma in (False, True))


@dataclass(frozen=True)
class HeaderRule:
    """Finds the header among the first rows of a text or a sheet.

    It is the first row that has the required names and is no wider than the rows below it, as a
    title or a comment with those words would be. If there is none, the table's first row is the
    header unless it looks like data.

    Attributes:
        required: The columns by whose names the header is known.
        key: Spells a name in the one way in which names are compared, or gives "" for an unknown.
        present: Whether there is a header. None judges by the first row.
        is_id: Whether a cell is the id of a node, and so no column's name.
    """

    required: Sequence[str]
    key: Callable[[str], str]
    present: bool | None = None
    is_id: Callable[[str], bool] = lambda _: False

    def lacking(self, row: list[str]) -> list[str]:
        """The required names that are not in the `row`."""
        keys = set(map(self.key, row))
        return [name for name in self.required if self.key(name) not in keys]

    def named_row(self, rows: Rows, comments: Container[int]) -> int | None:
        """The number of the row with the required names, which may be one of the `comments`."""
        for number, row in rows.items() if self.required and self.present is not False else ():
            names = _trimmed(row)
            is_edge = number > 1 and all(map(self.is_id, names))  # as between `from` and `to`
            below = (x for at, x in rows.items() if at > number and at not in comments)
            if not self.lacking(names) and not is_edge and any(len(x) >= len(names) for x in below):
                return number
        return None

    def find(self, rows: Rows, comments: Container[int] = ()) -> tuple[int, list[str], bool]:
        """The number of the last row above the data, the names, and whether the file has them.

        Columns without a header are named 1, 2, and so on.
        """
        if number := self.named_row(rows, comments):
            return number, _trimmed(rows[number]), True
        filled = {at: _trimmed(x) for at, x in rows.items() if any(x) and at not in comments}
        # A title has one cell, unless the whole table has.
        if (width := max(map(len, filled.values()), default=0)) > 1:
            filled = {at: x for at, x in filled.items() if not _is_title(x)} or filled
        number = min(filled, default=1)
        first, below = filled.pop(number, []), list(filled.values())
        if self._is_header(first, below) if self.present is None else self.present:
            return number, first, True
        return number - 1, [str(at + 1) for at in range(width)], False

    def _is_header(self, first: list[str], below: list[list[str]]) -> bool:
        if first[:3] == ["", "0", "1"] and all(row[0] for row in below):
            return True  # as pandas saves an array
        if any(map(self.is_id, first)):
            return False
        if any(map(self.key, first)):
            return True
        recurs = any(a and a == b for row in below for a, b in zip(first, row, strict=False))
        is_over_numbers = any(all(map(is_number, x)) for x in zip(*below, strict=False))
        is_over_ids = any(self.is_id(cell) for row in below for cell in row)
        may_be_names = bool(self.required) or is_over_numbers or is_over_ids
        return may_be_names and not recurs and not any(map(is_number, first))


class Text:
    """Delimited text, whose separator and header are found in its first lines.

    The separator is the one at which a line splits into the required names, or else the one that
    most lines have. `csv.Sniffer` is misled by titles, short rows and decimal commas.

    Args:
        path: The file, for messages.
        text: Its content, from `decode`.
        rule: What is known of its header.
        separator: What stands between two cells. None finds it.

    Attributes:
        header: The columns' names as written, which may be empty or repeated.
        header_line: The number of the last line above the data, from 1.
        has_header: Whether the file names its columns.
        skipped: What was left out, to tell the user.
    """

    def __init__(self, path: Path, text: str, rule: HeaderRule, separator: str | None) -> None:
        self.path, self._content = path, text.encode()
        csv.field_size_limit(max(csv.field_size_limit(), len(text)))
        top = list(map(bytes.decode, islice(io.BytesIO(self._content), HEADER_WITHIN_LINES)))
        comments = {at for at, line in enumerate(top, 1) if re.match(r"\s*[#%]+(\s|$)", line)}
        split = {x: _split(top, x) for x in separator or _SEPARATORS}
        named = [x for x, rows in split.items() if rule.named_row(rows, comments)]
        usual = [x for x, rows in split.items() if _mostly_split(rows, comments)]
        self.separator = [*named, *usual, separator or ","][0]
        self.header_line, self.header, self.has_header = rule.find(split[self.separator], comments)
        has_title = self.header_line > self.has_header
        self.skipped = [f"the lines above the table in {path.name}"] if has_title else []

    def error(self, line: int, message: str) -> DataError:
        """An error that names the file and the line."""
        return DataError(f"{self.path}, line {line}: {message}")

    def read_cells(self, advice: str = "Name every column.") -> pd.DataFrame:
        """Parse the rows below the header, except empty ones and remarks.

        Args:
            advice: What to say of a row with more cells than the table has columns.

        Returns:
            The cells as stripped text, with "" for an empty one. The index is each row's line
            number, and the columns are the positions in `header`.
        """
        lines, width = [], len(self.header)
        cells: list[str] = []
        if self._content.count(b"\n") * width > len(self._content) + MAX_PADDED_CELLS:
            raise DataError(f"{self.path} has {width:,} columns, but most rows are far shorter.")
        for line, row in self._rows():
            if len(row) > width and "".join(row[width:]).strip():
                quotes = f"A cell with {self.separator!r} in it needs quotes."
                raise self.error(line, f"the row has more cells than {width}. {advice} {quotes}")
            if len(row) == 1 and _REMARK.match(row[0]):
                self.skipped.append(f"the remark in line {line} of {self.path.name}")
            elif "".join(row).strip():
                lines.append(line)
                cells += map(str.strip, row[:width] + [""] * (width - len(row)))
        grid = np.array(cells, object).reshape(len(lines), width)
        return pd.DataFrame(grid, np.array(lines, int), dtype=object, copy=False)

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row below the header, and the line on which it starts.

        pandas' parser keeps no line numbers, and lets a stray quotation mark swallow rows.
        """
        after_quote = rb'" +(?=[%b\n]|$)' % re.escape(self.separator.strip().encode())
        text = map(bytes.decode, io.BytesIO(re.sub(after_quote, b'"', self._content)))
        body, line = islice(text, self.header_line, None), self.header_line + 1
        rows = csv.reader(body, delimiter=self.separator, skipinitialspace=True, strict=True)
        try:
            for row in rows:
                yield line, row
                line = self.header_line + rows.line_num + 1
        except csv.Error as error:
            raise self.error(line, f"{error}. Check the row's quotation marks.") from error


class Table(Text):
    """A text file whose header must name certain columns.

    Args:
        path: The file.
        required: The columns that the header must have.
        key: Spells a column's name in the one way in which names are compared.
    """

    def __init__(self, path: Path, required: Sequence[str], key: Callable[[str], str] = str.lower):
        content, rule = path.read_bytes(), HeaderRule(required, key, present=True)
        super().__init__(path, decode(path, content, guess_encoding(content)), rule, None)
        if lacking := ", ".join(rule.lacking(self.header)):
            raise NotTableError(f"The header of {path} lacks {lacking}. Name them in line 1.")


def _split(lines: list[str], separator: str) -> Rows:
    """The cells of each line, without the # that NumPy writes before a header."""
    bare = (line.lstrip("# ").rstrip(" \n") for line in lines)
    rows = (next(csv.reader([x], delimiter=separator, skipinitialspace=True)) for x in bare)
    return {number: [cell.strip() for cell in row] for number, row in enumerate(rows, 1)}


def _mostly_split(rows: Rows, comments: Container[int]) -> bool:
    """Whether most rows have several cells, apart from empty rows and `comments`."""
    widths = [len(row) for number, row in rows.items() if any(row) and number not in comments]
    return 2 * widths.count(1) < len(widths)


def _trimmed(row: list[str]) -> list[str]:
    """A row up to its last cell that is not empty."""
    return row[: max((at + 1 for at, cell in enumerate(row) if cell), default=0)]


def _is_title(row: list[str]) -> bool:
    filled = list(filter(None, row))
    return len(filled) == 1 and not filled[0].isdecimal()
