"""Read a delimited text file into a DataFrame, however a spreadsheet or a script has saved it."""

import csv
import io
import re
import unicodedata
from array import array
from collections.abc import Callable, Sequence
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
_REMARK = re.compile(r"# |\(\d+ rows?\)|\w+: ")  # as under a table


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

    Attributes:
        header: The columns' names as written, which may be empty or repeated.
        header_line: The header's line number, from 1.
        separator: What stands between two cells.
        notes: What was skipped, to tell the user.
    """

    def __init__(
        self, path: Path, required: Sequence[str], key: Callable[[str], str] = str.casefold
    ) -> None:
        self.path = path
        self._content = _as_utf8(path)
        self.header_line, self.separator, self.header = self._find_header(required, key)
        self.notes = [f"lines above the header of {path.name}, skipped"] * (self.header_line > 1)

    def error(self, line: int, message: str) -> DataError:
        """An error that names the file and the line."""
        return DataError(f"{self.path}, line {line}: {message}")

    def read_cells(self) -> pd.DataFrame:
        """Parse the rows below the header, except empty ones and remarks.

        Returns:
            The cells as stripped text, with "" for an empty one. The index is each row's line
            number, and the columns are the positions in `header`.
        """
        body = self._content.split(b"\n", self.header_line)[self.header_line :] or [b""]
        content = re.sub(rb'" +(?=[%b\n]|$)' % self.separator.strip().encode(), b'"', body[0])
        lines, width = self._number_rows(content)
        cells = pd.read_csv(
            io.BytesIO(content),
            sep=self.separator,
            names=range(width),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        ).to_numpy()
        cells = cells[lines > 0, : len(self.header)]
        np.frompyfunc(str.strip, 1, 1)(cells, out=cells)
        return pd.DataFrame(cells, lines[lines > 0], dtype=object, copy=False)

    def _find_header(
        self, required: Sequence[str], key: Callable[[str], str]
    ) -> tuple[int, str, list[str]]:
        top = islice(io.BytesIO(self._content), HEADER_WITHIN_LINES)
        lines = [(number, line.decode()) for number, line in enumerate(top, 1)]
        # Spaces come last, since a title may have the columns' names among its words. Of two
        # such lines the shorter is the header.
        by_words = sorted(lines, key=lambda x: len(x[1].split()))
        csv.field_size_limit(max(csv.field_size_limit(), len(self._content)))
        lacking = list(required)
        for (number, line), separator in [*product(lines, ",;\t|"), *product(by_words, " ")]:
            text = line.lstrip("# ").rstrip()  # NumPy writes # before a header
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
            header = [cell.strip() for cell in cells]
            keys = set(map(key, header))
            lacking = min(lacking, [name for name in required if key(name) not in keys], key=len)
            if not lacking:
                return number, separator, header[: max(np.flatnonzero(header)) + 1]
        raise NotTableError(
            f"{self.path} has no header with the columns {' and '.join(required)} in its first "
            f"{HEADER_WITHIN_LINES} lines: it lacks {', '.join(lacking)}. Name them in line 1."
        )

    def _number_rows(self, content: bytes) -> tuple[np.ndarray, int]:
        """The line on which each row starts, or 0 if it is skipped, and the widest row's cells.

        pandas keeps no line numbers, and lets a stray quotation mark swallow rows unnoticed.
        """
        text = map(bytes.decode, io.BytesIO(content))
        rows = csv.reader(text, delimiter=self.separator, skipinitialspace=True, strict=True)
        lines, line = array("q"), self.header_line + 1
        width = widest = len(self.header)
        try:
            for row in rows:
                if len(row) > width:
                    widest = max(widest, len(row))
                    if "".join(row[width:]).strip():
                        raise self.error(
                            line,
                            f"the row has more cells than the header's {width}. Name every "
                            f"column, and put quotes around a cell with {self.separator!r}.",
                        )
                if remark := len(row) == 1 and _REMARK.match(row[0]):
                    self.notes.append(f"the remark in line {line} of {self.path.name}, skipped")
                lines.append(line if "".join(row).strip() and not remark else 0)
                line = self.header_line + rows.line_num + 1
        except csv.Error as error:
            raise self.error(line, f"{error}. Check the row's quotation marks.") from error
        if len(lines) * widest > len(content) + MAX_PADDED_CELLS:  # pandas pads every row
            raise DataError(f"{self.path} has rows of {widest:,} cells, but most are far shorter.")
        return np.array(lines), widest


def _as_utf8(path: Path) -> bytes:
    """The file's text with composed accents and Unix line ends."""
    content = path.read_bytes()
    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)
    if (encoding := found["encoding"]) is None:
        raise NotTableError(f"{path} is not a text file. Save it as CSV UTF-8.")
    text = io.TextIOWrapper(io.BytesIO(content), encoding, "backslashreplace").read()
    # Joined files have a byte-order mark at each seam, and pandas would end a cell at a NUL.
    text = text.replace("\ufeff", "").replace("\0", "␀")
    return unicodedata.normalize("NFC", text).encode()
