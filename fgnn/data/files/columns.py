"""Open a table of nodes, edges or features, and find its columns by their names or numbers."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import pandas as pd

from fgnn.data.files import formats
from fgnn.data.files.labels import as_whole
from fgnn.data.files.raw import Layout, Locations, as_text, as_texts, listed
from fgnn.errors import DataError
from fgnn.tables import HEADER_WITHIN_LINES, HeaderRule, Text, decode, guess_encoding

# For each table, its columns' roles and the names that they go by. The first two are required.
ROLES: dict[str, dict[str, tuple[str, ...]]] = {
    "nodes": {"id": ("id", "nodeid", "node"), "label": ("label", "labels", "class")},
    "features": {"id": ("id", "nodeid", "node")},
    "edges": {
        "source": ("source", "src", "from", "fromnodeid"),
        "target": ("target", "dst", "to", "tonodeid"),
        "weight": ("weight", "weights", "edgeweight"),
    },
}
ONE_LABEL = "If the node has several labels, keep one: fgnn predicts one class for each node."


def plain(name: str) -> str:
    """Spell a name without case, spaces or underscores: `Node ID ` → `nodeid`."""
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", name).casefold())


class Columns:
    """A table whose columns are handed out one by one.

    Args:
        path: The file, in any format that holds a table.
        rows_are: `nodes`, `edges` or `features`.
        layout: What the user has said of the tables.
        nodes: The table of nodes, if this is another. Its ids tell a first row from a header.

    Attributes:
        cells: The rows. The columns are the positions in `header`.
        header: The columns' names, which are 1, 2, and so on unless the file `has_header`.
        header_line: The number of the last row above the data, from 1.
        separator: What stands between two cells of a text, or else a comma.
        locations: Where each row stands.
        roles: The column of each role that has been found.
        others: The plain name of each named column that has not been taken.
        skipped: What was left out, to tell the user.
        sheets: The names of the other sheets in a workbook.
        code_page: The guessed encoding of this text or of that of the nodes, unless it is Unicode.
    """

    def __init__(self, path: Path, rows_are: str, layout: Layout, nodes: "Columns | None" = None):
        self.path, self.rows_are, self.layout, self._nodes = path, rows_are, layout, nodes
        self.code_page: str | None = nodes.code_page if nodes else None
        given = layout.given(rows_are)
        self.separator, self.has_header, self.header_line = ",", True, 1
        self.skipped: list[str] = []
        self.sheets: list[str] = []
        suffix = formats.split_name(path)[1]
        with formats.parsing(path, suffix or "text"):
            self._read(suffix, self._header_rule(given))
        if self.cells.empty and rows_are != "edges":
            raise DataError(f"{path} has no row of data. List the nodes there.")
        self._plain_header = list(map(plain, self.header))
        self.roles = {role: self._only(name) for role, name in given.items()}
        # pandas and R leave their row numbers without a name.
        named = [at for at, name in enumerate(self.header) if re.match(r"(?!Unnamed: \d|$)", name)]
        self.others = {at: self._plain_header[at] for at in named if at not in self.roles.values()}
        if len({*named, *self.roles.values()}) < self.cells.shape[1]:
            self.skipped.append(f"columns without a name in {path.name}")
        if rows_are != "edges":
            self.skip([at for name in as_texts(layout.skip_columns) for at in self.find(name)])

    def find(self, name: str) -> list[int]:
        """The columns that a user means by a name, or else by a number from 1."""
        found = [at for at, x in enumerate(self._plain_header) if x == plain(name)]
        is_position = name.isdecimal() and 0 < int(name) <= len(self.header)
        return [int(name) - 1] if is_position and not found else found

    def no_such_column(self, name: str) -> DataError:
        """The error for a `name` that means no column, or several."""
        return DataError(
            f"{self.path} has {len(self.find(name)) or 'no'} columns named {name!r}. Give the name "
            f"or the number, from 1, of one of: {self.names(range(len(self.header)))}."
        )

    def take(self, names: Sequence[str]) -> list[int]:
        """The columns with one of these plain `names`, in that order. They leave `others`."""
        found = [at for name in names for at, other in self.others.items() if other == name]
        self.others = {at: name for at, name in self.others.items() if at not in found}
        return found

    def assign(self, roles: list[str]) -> bool:
        """Give the `others` these `roles`, in order, if they are as many. Returns whether so."""
        if len(roles) != len(self.others):
            return False
        self.roles |= dict(zip(roles, self.others, strict=True))
        self.others = {}
        return True

    def skip(self, columns: list[int]) -> None:
        """Record that these columns are left out, except any with a role. They leave `others`."""
        if columns := [at for at in dict.fromkeys(columns) if at not in self.roles.values()]:
            self.skipped.append(f"the columns {self.names(columns)} of {self.path.name}")
            self.others = {at: name for at, name in self.others.items() if at not in columns}

    def name(self, column: int) -> str | int:
        """What a key calls a column: its name, or else its number."""
        name = self.header[column]
        return name if name and self.has_header and len(self.find(name)) == 1 else column + 1

    def written_name(self, role: str) -> list[str]:
        """The plain name of the column with this `role`, if there is one and the file names it."""
        is_written = self.has_header and role in self.roles
        return [self._plain_header[self.roles[role]]] if is_written else []

    def names(self, columns: Sequence[int]) -> str:
        """The names of some columns, for a message."""
        return listed([repr(self.header[at]) if self.has_header else f"{at + 1}" for at in columns])

    def _only(self, name: str) -> int:
        if len(found := self.find(name)) != 1:
            raise self.no_such_column(name)
        return found[0]

    def _header_rule(self, given: dict[str, str]) -> HeaderRule:
        renamed = {role: (plain(x),) for role, x in given.items() if not x.isdecimal()}
        names, said = ROLES[self.rows_are] | renamed, self.layout.header
        role_of = {x: role for role in names for x in names[role]}
        if self.rows_are == "features" and self._nodes:
            role_of |= dict.fromkeys(self._nodes.written_name("id"), "id")
        required = [names[x][0] for x in list(names)[:2] if not given.get(x, "").isdecimal()]
        present = said if isinstance(said, bool | None) else self.rows_are in as_texts(said)
        return HeaderRule(required, lambda name: role_of.get(plain(name), ""), present, self._is_id)

    def _is_id(self, cell: str) -> bool:
        return self._nodes is not None and as_whole(cell) in self._nodes.ids

    @cached_property
    def ids(self) -> set[str]:
        """The ids in a table of nodes, with whole numbers spelled plainly."""
        return set(map(as_whole, as_text(self.cells.get(self.roles.get("id"), []))))

    def _read(self, suffix: str, rule: HeaderRule) -> None:
        if formats.UNREAD.fullmatch(suffix):
            raise formats.unread_format(self.path)
        if suffix == ".xlsx":
            self._keep(self._read_sheet(rule))
        elif suffix == ".parquet":
            self._keep(formats.read_parquet(self.path))
        elif suffix in formats.GRAPHS:
            self._keep(formats.read_graph(self.path, self.rows_are, self._decoded))
        else:
            self._read_text(rule)

    def _keep(self, frame: pd.DataFrame) -> None:
        """Take a table whose columns have types. Its rows count from 2, as in a spreadsheet."""
        self.header = as_text(list(map(str, frame.columns))).tolist()
        self.cells = frame.set_axis(range(frame.shape[1]), axis=1).dropna(how="all")
        self.locations = Locations(str(self.path), "row", self.cells.index + 2)

    def _read_sheet(self, rule: HeaderRule) -> pd.DataFrame:
        grid, self.sheets = formats.read_sheet(self.path, self.rows_are)
        top = {at + 1: as_text(x).tolist() for at, x in grid[:HEADER_WITHIN_LINES].iterrows()}
        self.header_line, names, self.has_header = rule.find(top)
        grid.columns = names + [""] * (grid.shape[1] - len(names))
        body = grid.set_axis(grid.index - 1).iloc[self.header_line :]
        return body[body.map(lambda cell: bool(str(cell).strip())).any(axis=1)]

    def _decoded(self) -> str:
        content = formats.unpacked(self.path)
        encoding = self.layout.encoding or guess_encoding(content)
        if encoding and not self.layout.encoding and not re.match("(?i)utf|ascii", encoding):
            # Few words are guessed at badly, and the ids in two files must match.
            encoding = self.code_page = self.code_page or encoding
        return decode(self.path, content, encoding)

    def _read_text(self, rule: HeaderRule) -> None:
        text = Text(self.path, self._decoded(), rule, self.layout.separator)
        advice = ONE_LABEL if self.rows_are == "nodes" else "Give each row as many."
        self.cells = text.read_cells(advice)
        self.header, self.has_header, self.skipped = text.header, text.has_header, text.skipped
        self.separator, self.header_line = text.separator, text.header_line
        self.locations = Locations(str(self.path), "line", self.cells.index)
