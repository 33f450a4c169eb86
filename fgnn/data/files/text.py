"""Rows and numbers from a text table, however a spreadsheet or a script has saved it."""

import codecs
import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator
from itertools import chain, islice, product
from pathlib import Path

from fgnn.data.files.raw import check_limit
from fgnn.errors import DataError

SEPARATORS = ",;\t| "
HEADER_WITHIN_LINES = 50
MAX_FLOAT32 = 3.4e38
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_REMARK = re.compile(r"# |\(\d+ rows?\)|\w+: ")  # as under a table

Names = dict[str, tuple[str, ...]]  # for each column, the other names under which it is found


def plain(name: str) -> str:
    """`Node ID ` → `nodeid`."""
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", name).casefold())


class Table:
    """A file's rows below its header, which is the first line that has the `required` columns.

    Attributes:
        separator: What stands between two cells.
        header: The columns' names, as written.
        columns: The position of each required column, and of each optional one that is there.
        notes: What was skipped.
    """

    def __init__(self, path: Path, required: Names, optional: Names, rows_are: str) -> None:
        self.path = path
        self.notes: list[str] = []
        self._lines: Iterator[str] = _open(path, rows_are)
        self._header_line, self.separator, self.header = self._find_header(required)
        self.columns = _find_columns(self.header, required | optional)
        names = [plain(name) for name in self.header]
        for key, column in self.columns.items():
            if names.count(names[column]) > 1:
                raise self.error(self._header_line, f"two columns are named {key}. Rename one.")

    def error(self, line: int, message: str) -> DataError:
        return DataError(f"{self.path}, line {line}: {message}")

    def other_columns(self) -> list[int]:
        """Those with a name of their own. pandas and R leave their row numbers without one."""
        names = {at: x for at, x in enumerate(self.header) if at not in self.columns.values()}
        return [at for at, name in names.items() if name and not re.match(r"Unnamed: \d", name)]

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not empty, as wide as the header, with its line number."""
        after_quote = re.compile(rf'" +(?=[{self.separator.strip()}\r\n]|$)')
        lines = (after_quote.sub('"', x) if '" ' in x else x for x in self._lines)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        width, line = len(self.header), self._header_line + 1
        if width > len(self.columns) + len(self.other_columns()):
            self.notes.append(f"columns without a name in {self.path.name}, skipped")
        try:
            for cells in reader:
                if "".join(cells[width:]).strip():
                    raise self.error(
                        line,
                        f"the row has more cells than the header's {width}. Name every column, "
                        f"and put quotes around a cell that contains {self.separator!r}.",
                    )
                if len(cells) == 1 and _REMARK.match(cells[0]):
                    self.notes.append(f"the remark in line {line} of {self.path.name}, skipped")
                elif "".join(cells).strip():
                    yield line, cells + [""] * (width - len(cells))
                line = self._header_line + reader.line_num + 1
        except csv.Error as error:
            raise self.error(line, f"{error}. Check the row's quotation marks.") from error

    def _find_header(self, required: Names) -> tuple[int, str, list[str]]:
        lines = list(enumerate(islice(self._lines, HEADER_WITHIN_LINES), 1))
        # Spaces come last, since a title may have the columns' names among its words. Of two
        # such lines the shorter is the header.
        by_words = sorted(lines, key=lambda x: len(x[1].split()))
        for (number, line), separator in [
            *product(lines, SEPARATORS[:-1]),
            *product(by_words, " "),
        ]:
            header = _split(line.lstrip("# "), separator)  # NumPy writes # before a header
            if len(_find_columns(header, required)) == len(required):
                if number > 1:
                    self.notes.append(f"lines above the header of {self.path.name}, skipped")
                self._lines = chain((text for _, text in lines[number:]), self._lines)
                return number, separator, header
        raise DataError(
            f"{self.path} has no header with the columns {' and '.join(required)} in its first "
            f"{HEADER_WITHIN_LINES} lines. Name them in line 1, and save the file as UTF-8."
        )


def _open(path: Path, rows_are: str) -> io.TextIOWrapper:
    check_limit(path, path.stat().st_size, "bytes in a table")
    content = path.read_bytes()
    check_limit(path, max(content.count(b"\n"), content.count(b"\r")) - 1, rows_are)
    # Through bytes, as a StringIO takes four for each character.
    normal = unicodedata.normalize("NFC", _decode(content)).encode()
    return io.TextIOWrapper(io.BytesIO(normal), "utf-8-sig", newline="")


def _decode(content: bytes) -> str:
    """Text is only matched and sorted, so any Windows code page may be read as the Western one.

    A statistical guess could differ between the two tables, whose ids would then not match.
    """
    try:
        return content.decode("utf-16" if content.startswith(_UTF16_MARKS) else "utf-8")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="backslashreplace")


def _split(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _find_columns(header: list[str], wanted: Names) -> dict[str, int]:
    names = [plain(name) for name in header]
    found = {key: [x for x in (key, *others) if x in names] for key, others in wanted.items()}
    return {key: names.index(present[0]) for key, present in found.items() if present}


class Numbers:
    """Reads some columns of a table. All its numbers must have the same decimal mark."""

    def __init__(self, table: Table, columns: list[int], decimal: str | None, remedy: str) -> None:
        self._table, self._columns, self._remedy = table, columns, remedy
        self._decimal = decimal
        self._first: dict[str, tuple[int, str]] = {}  # for each mark, a line and a cell with it
        # A spreadsheet separates with semicolons where its decimal mark is the comma. Any other
        # mark may group thousands, until a number such as 0.5 or 1.25 shows that it does not.
        self._decimal_marks = set({";": ",", ",": "."}.get(table.separator, ""))

    def read(self, line: int, row: list[str]) -> list[float]:
        cells = [row[column] for column in self._columns]
        joined = "".join(cells)
        settled = "." in self._first and "." in self._decimal_marks and self._decimal != "comma"
        if "_" not in joined and (settled or "." not in joined):
            try:  # the usual row, at once
                values = list(map(float, cells))
                if sum(map(abs, values)) < MAX_FLOAT32:
                    return values
            except ValueError:
                pass
        return [self._read_cell(line, column, row[column].strip()) for column in self._columns]

    def check_marks(self) -> None:
        """After the last row, since any row may settle what a mark means."""
        if self._decimal or not self._first:
            return
        (mark, (line, cell)), *others = self._first.items()
        if others:
            other_line, other = others[0][1]
            cause = f"both commas and points occur, in {cell} here and {other} in line {other_line}"
        elif mark not in self._decimal_marks:
            cause = f"the {mark!r} in {cell} may mark decimals or thousands"
        else:
            return
        raise self._table.error(line, f"{cause}. Set dataset.decimal to comma or point.")

    def _read_cell(self, line: int, column: int, cell: str) -> float:
        if cell.casefold() in ("true", "false"):
            return float(cell.casefold() == "true")
        if (mark := max(",.", key=cell.rfind)) in cell:  # the last of 1,234.5
            self._first.setdefault(mark, (line, cell))
            if not re.fullmatch(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}", cell):
                self._decimal_marks.add(mark)
        value = _parse(cell, self._decimal)
        if abs(value) < MAX_FLOAT32:
            return value
        found = f"holds {cell[:40]!r}, which is no finite number" if cell else "is empty"
        found += f" with dataset.decimal={self._decimal}" if cell and self._decimal else ""
        raise self._table.error(
            line, f"the column {self._table.header[column]!r} {found}. {self._remedy}"
        )


def _parse(cell: str, decimal: str | None) -> float:
    """NaN for what is no number. Thousands are read where the decimal mark is beyond doubt."""
    text = unicodedata.normalize("NFKC", cell).replace("−", "-")
    comma = decimal == "comma" if decimal else text.rfind(",") > text.rfind(".")
    if comma:
        text = text.translate(str.maketrans(",.", ".,"))
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?", text):
        text = re.sub(r"[, ']", "", text)
    try:
        return math.nan if "_" in text else float(text)
    except ValueError:
        return math.nan
