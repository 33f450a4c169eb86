"""Read a delimited text file into a DataFrame, however a spreadsheet or a script has saved it."""

import csv
import io
import re
import unicodedata
from array import array
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product
from pathlib import Path

import chardet
import numpy as np
import pandas as pd

from fgnn.errors import DataError

HEADER_WITHIN_LINES = 50
MAX_PADDED_CELLS = 10**7
# With one code page, two files that share their ids cannot be decoded in two ways. Text in any
# other code page looks wrong, but still matches.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_REMARK = re.compile(r"# |\(\d+ rows?\)|\w+: |```")  # as under a table


class NotTableError(DataError):
    """A file that is no text, or that lacks the required columns."""


class Table:
    """A text file whose header is the first line that names all required columns.

    The separator is the one at which that line splits into those names. A sniffer would judge by
    the rows instead, and is misled by titles, short rows and decimal commas.

    Args:
        path: The file.
        required: The columns that the header must have.
        key: Spells a column's name in the one way in which names are compared.
        content: The file's bytes, if they had to be unpacked or converted.

    Attributes:
        header: The columns' names as written, which may be empty or repeated.
        header_line: The header's line number, from 1.
        separator: What stands between two cells.
        skipped: What was left out, to tell the user.
    """

    unit = "line"

    def __init__(
        self,
        path: Path,
        required: Sequence[str],
        key: Callable[[str], str] = str.casefold,
        content: bytes | None = None,
    ) -> None:
        self.path, self._key = path, key
        self._content = as_utf8(path, path.read_bytes() if content is None else content)
        csv.field_size_limit(max(csv.field_size_limit(), len(self._content)))
        top = islice(io.BytesIO(self._content), HEADER_WITHIN_LINES)
        self._top_lines = [(number, line.decode()) for number, line in enumerate(top, 1)]
        self.header_line, self.separator, self.header = self._find_header(required)
        self.skipped = [f"the lines above the table in {path.name}"] * (self.header_line > 1)

    def error(self, line: int, message: str) -> DataError:
        """An error that names the file and the line."""
        return DataError(f"{self.path}, {self.unit} {line}: {message}")

    def read_cells(self) -> pd.DataFrame:
        """Parse the rows below the header, except empty ones and remarks.

        Returns:
            The cells as stripped text, with "" for an empty one. The index is each row's line
            number, and the columns are the positions in `header`.
        """
        lines, width = array("q"), len(self.header)
        cells: list[str] = []
        if self._content.count(b"\n") * width > len(self._content) + MAX_PADDED_CELLS:
            raise DataError(f"{self.path} has {width:,} columns, but most rows are far shorter.")
        for line, row in self._rows():
            if len(row) > width and "".join(row[width:]).strip():
                raise self.error(
                    line,
                    f"the row has more cells than the header's {width}. Name every column, and "
                    f"put quotes around a cell with {self.separator!r}.",
                )
            if len(row) == 1 and _REMARK.match(row[0]):
                self.skipped.append(f"the remark in line {line} of {self.path.name}")
            elif "".join(row).strip():
                lines.append(line)
                cells += map(str.strip, row[:width] + [""] * (width - len(row)))
        grid = np.array(cells, object).reshape(len(lines), width)
        return pd.DataFrame(grid, np.array(lines), dtype=object, copy=False)

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row below the header, and the line on which it starts.

        pandas' parser keeps no line numbers, and lets a stray quotation mark swallow rows.
        """
        after_quote = rb'" +(?=[%b\n]|$)' % self.separator.strip().encode()
        text = map(bytes.decode, io.BytesIO(re.sub(after_quote, b'"', self._content)))
        body, line = islice(text, self.header_line, None), self.header_line + 1
        rows = csv.reader(body, delimiter=self.separator, skipinitialspace=True, strict=True)
        try:
            for row in rows:
                yield line, row
                line = self.header_line + rows.line_num + 1
        except csv.Error as error:
            raise self.error(line, f"{error}. Check the row's quotation marks.") from error

    def _find_header(self, required: Sequence[str]) -> tuple[int, str, list[str]]:
        """The header's line number, the separator and the columns' names."""
        # Spaces come last, since a title may have the columns' names among its words. Of two
        # such lines the shorter is the header.
        lines, lacking = self._top_lines, list(required)
        by_words = sorted(lines, key=lambda x: len(x[1].split()))
        for (number, line), separator in [*product(lines, ",;\t|"), *product(by_words, " ")]:
            header = self._split(line.lstrip("# "), separator)  # NumPy writes # before a header
            keys = set(map(self._key, header))
            absent = [name for name in required if self._key(name) not in keys]
            below = (self._split(x, separator) for _, x in lines[number:] if x[0] != "#")
            # A comment is the header only if the rows fit it.
            if absent or line[0] not in "#%" or max(map(len, below), default=0) >= len(header):
                lacking = min(lacking, absent, key=len)
            if not lacking:
                return number, separator, header
        raise NotTableError(
            f"{self.path} has no header with the columns {' and '.join(required)} in its first "
            f"{HEADER_WITHIN_LINES} lines: it lacks {', '.join(lacking)}. Name them in line 1."
        )

    @staticmethod
    def _split(line: str, separator: str) -> list[str]:
        """A line's cells, up to the last one that is not empty."""
        cells = next(csv.reader([line.rstrip()], delimiter=separator, skipinitialspace=True))
        cells = [cell.strip() for cell in cells]
        return cells[: max((at + 1 for at, cell in enumerate(cells) if cell), default=0)]


def as_utf8(path: Path, content: bytes) -> bytes:
    """The text in a file's `content` as UTF-8, with composed accents and Unix line ends."""
    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)
    if (encoding := found["encoding"]) is None:
        raise NotTableError(f"{path} is not a text file. Save it as CSV UTF-8.")
    text = io.TextIOWrapper(io.BytesIO(content), encoding, "backslashreplace").read()
    # Joined files have a byte-order mark at each seam, and pandas compares texts up to a NUL.
    text = text.replace("\ufeff", "").replace("\0", "␀")
    return unicodedata.normalize("NFC", text).encode()
