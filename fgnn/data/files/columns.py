"""Find the columns of a table of nodes or of edges, by the user's keys or by their usual names."""

import re
import unicodedata
from collections.abc import Container, Sequence
from contextlib import suppress
from pathlib import Path

from fgnn.data.files import formats
from fgnn.data.files.labels import as_whole
from fgnn.data.files.numbers import is_number
from fgnn.data.files.raw import Locations, check_limit, listed
from fgnn.errors import DataError
from fgnn.tables import NotTableError, Table

# For each table, its columns' roles and the names that they go by. The first two are required.
ROLES: dict[str, dict[str, tuple[str, ...]]] = {
    "nodes": {"id": ("id", "nodeid", "node"), "label": ("label", "labels", "class")},
    "edges": {
        "source": ("source", "src", "from", "fromnodeid"),
        "target": ("target", "dst", "to", "tonodeid"),
        "weight": ("weight", "weights", "edgeweight"),
    },
}
_ALWAYS_NAMED = (".parquet", *formats.GRAPHS)  # formats that have a name for each column
# Neither a comment, nor a title: it starts with a number, or has two cells that are filled.
_ROW = r"(?!\s*[#%]+(\s|$))([\s{0}]*\d+([\s{0}]|$)|.*[^\s{0}]\s*[{0}].*[^\s{0}])"


def plain(name: str) -> str:
    """Spell a name without case, spaces or underscores: `Node ID ` → `nodeid`."""
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", name).casefold())


class GraphTable(Table):
    """A table whose columns are handed out one by one. Without a header, they are 1, 2, and so on.

    Args:
        path: The file, in any format of `formats.read_text`.
        rows_are: `nodes` or `edges`.
        given: The name or the number of the column for each role that the user has set.
        ids: The nodes' ids, by which a first edge is told from a header.

    Attributes:
        cells: The rows, as `read_cells` gives them.
        locations: Where each row stands.
        roles: The column of each role that has been found.
        others: The plain name of each named column that has not been taken.
    """

    def __init__(
        self, path: Path, rows_are: str, given: dict[str, str], ids: Container[str] = ()
    ) -> None:
        content = formats.read_text(path, rows_are)
        check_limit(path, max(map(content.count, b"\n\r")) - 1, rows_are)
        named_roles = {role: (plain(x),) for role, x in given.items() if not x.isdecimal()}
        names = ROLES[rows_are] | named_roles
        self._role_of = {x: role for role in names for x in names[role]}
        self._ids, self._suffix, self.has_header = ids, formats.split_name(path)[1], True
        self.unit = "row" if self._suffix in (".xlsx", *_ALWAYS_NAMED) else "line"
        required = [names[x][0] for x in list(names)[:2] if not given.get(x, "").isdecimal()]
        super().__init__(path, required, lambda name: self._role_of.get(plain(name), ""), content)
        if self.header_line == 1 and not self.has_header:
            self.skipped.append(f"line 1 of {path.name}")
        self.cells = self.read_cells()
        self.locations = Locations(str(path), self.unit, self.cells.index)
        self._plain_header = list(map(plain, self.header))
        # pandas and R leave their row numbers without a name.
        named = [at for at, name in enumerate(self.header) if re.match(r"(?!Unnamed: \d|$)", name)]
        self.roles = {role: self.find(name, only_one=True)[0] for role, name in given.items()}
        self.others = {at: self._plain_header[at] for at in named if at not in self.roles.values()}
        if len({*named, *self.roles.values()}) < len(self.header):
            self.skipped.append(f"columns without a name in {path.name}")

    def find(self, name: str, only_one: bool = False) -> list[int]:
        """The columns that a user means by a name, or else by a number from 1."""
        wanted = plain(name)
        found = [at for at, x in enumerate(self._plain_header) if x == wanted]
        if not found and name.isdecimal() and 0 < int(name) <= len(self.header):
            return [int(name) - 1]
        if not found or (only_one and len(found) > 1):
            raise DataError(
                f"{self.path} has {len(found) or 'no'} columns named {name!r}. Give the name or "
                f"the number, from 1, of one of: {self.names(range(len(self.header)))}."
            )
        return found

    def take(self, names: Sequence[str]) -> list[int]:
        """The columns with one of these plain `names`, in that order. They leave `others`."""
        found = [at for name in names for at, other in self.others.items() if other == name]
        self.others = {at: name for at, name in self.others.items() if at not in found}
        return found

    def skip(self, columns: list[int]) -> None:
        """Record that these columns are left out, except any with a role. They leave `others`."""
        if columns := [at for at in dict.fromkeys(columns) if at not in self.roles.values()]:
            self.skipped.append(f"the columns {self.names(columns)} of {self.path.name}")
            self.others = {at: name for at, name in self.others.items() if at not in columns}

    def name(self, column: int) -> str | int:
        """What a key calls a column: its name, or else its number."""
        name = self.header[column]
        is_unique = self._plain_header.count(plain(name)) == 1
        return name if name and is_unique and self.has_header else column + 1

    def names(self, columns: Sequence[int]) -> str:
        """The names of some columns, for a message."""
        return listed([repr(self.header[at]) if self.has_header else f"{at + 1}" for at in columns])

    def _find_header(self, required: Sequence[str]) -> tuple[int, str, list[str]]:
        """Where no line has the required names, the first row is a header or is data."""
        if required:
            with suppress(NotTableError):
                number, separator, header = super()._find_header(required)
                if number == 1 or not all(x in self._ids for x in header):  # or else an edge
                    return number, separator, header
        if self._suffix in _ALWAYS_NAMED and "," in (names := self._top_lines[0][1]):
            return 1, ",", self._split(names, ",")
        lines = [x for x in self._top_lines if re.match(_ROW.format(r"\t;|, "), x[1])]
        # A comma or a space may stand inside a cell, so they come last; but a sheet has commas.
        order = ",\t;| " if self._suffix == ".xlsx" else "\t;|, "
        usual = (x for x in order if 2 * sum(x in line for _, line in lines) > len(lines))
        separator = next(usual, ",")
        rows = {
            n: self._split(x, separator) for n, x in lines if re.match(_ROW.format(separator), x)
        }
        if (width := max(map(len, rows.values()), default=0)) < 2:
            raise NotTableError(f"{self.path} has no row of two cells. Give two columns or more.")
        number, first = min(rows.items())
        if self._is_header(first, list(rows.values())[1:], bool(required)):
            return number, separator, first
        self.has_header = False
        return number - 1, separator, [str(at + 1) for at in range(width)]

    def _is_header(self, first: list[str], below: list[list[str]], has_names: bool) -> bool:
        """Whether the `first` row names the columns. `has_names`: not all go by their numbers."""
        if first[:3] == ["", "0", "1"]:
            return True  # as pandas saves an array
        if any(as_whole(cell) in self._ids for cell in first):
            return False
        if any(plain(cell) in self._role_of for cell in first):
            return True
        recurs = any(a and a == b for row in below for a, b in zip(first, row, strict=False))
        is_over_numbers = any(all(map(is_number, x)) for x in zip(*below, strict=False))
        may_be_names = has_names or bool(self._ids) or is_over_numbers
        return may_be_names and not recurs and not any(map(is_number, first))
