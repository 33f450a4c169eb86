"""Find out which columns of a table have the ids, the labels, or the edges' ends and weights."""

from fgnn.data.files.cells import MASK_NAME
from fgnn.data.files.columns import ONE_LABEL, ROLES, Columns, plain
from fgnn.data.files.raw import BY_ROW, as_text
from fgnn.data.splits import MIN_CLASS_SIZE
from fgnn.errors import DataError
from fgnn.tables import is_number


def find_node_roles(table: Columns) -> Columns:
    """Find the `label` column of a table of nodes, and its `id` column unless it goes by row."""
    is_one_column = len(table.header) == 1 and "id" not in table.roles
    is_by_row = is_one_column or table.layout.id_column in BY_ROW
    if not (table.has_header or table.roles or is_by_row) and len(table.header) > 2:
        is_long = as_text(table.cells[2]) != ""
        fault = f"the row has more cells than most, which have an id and a label. {ONE_LABEL}"
        table.locations.refuse(is_long & (is_long.mean() < 0.5), lambda _: fault)
    roles = ["label"] if is_by_row else ["id", "label"]
    for role in roles:
        # Beside a column `id`, one named `node` is a feature.
        is_plain_id = role == "id" and role not in table.roles and "id" in table.others.values()
        named = table.take(["id"] if is_plain_id else ROLES["nodes"][role])
        # Gephi, GML and GEXF call a node's own name its label.
        fitting = [at for at in named if role == "id" or _has_repeats(table, at)]
        if role not in table.roles and len(fitting) > 1:
            raise _undecided(table, role, fitting)
        if fitting:
            table.roles.setdefault(role, fitting[0])
        table.skip(named)
    lacking = [role for role in roles if role not in table.roles]
    is_evident = len(table.header) == len(roles) and (lacking == ["id"] or not table.has_header)
    if lacking and not (is_evident and table.assign(lacking)):
        raise _undecided(table, lacking[0], _candidates(table, lacking[0]))
    return table


def find_edge_roles(table: Columns, nodes: Columns) -> Columns:
    """Find the ends and any weights in a table of edges. Two columns are the ends, by any names."""
    if table.path == nodes.path and not table.roles and table.cells.equals(nodes.cells):
        raise DataError(f"{table.path} has the nodes, but no edges. Set `edges_file`.")
    if len(table.header) < 2:
        raise DataError(f"{table.path} has no row of two cells. Give two columns or more.")
    for role, usual in ROLES["edges"].items():
        if role not in table.roles and (named := table.take(usual)):
            if len(table.find(table.header[named[0]])) > 1:
                place = f"{table.path}, {table.locations.unit} {table.header_line}"
                raise DataError(f"{place}: two columns are named {role}. Rename one.")
            table.roles[role] = named[0]
            table.skip(named)
    lacking = [end for end in ("source", "target") if end not in table.roles]
    if lacking and not table.assign(lacking):
        raise _unknown_ends(table, nodes)
    table.skip(list(table.others))
    return table


def may_be_classes(table: Columns, column: int) -> bool:
    """Whether one of the table's `others` has few enough values to be the labels."""
    is_split = table.others[column] == "split" or MASK_NAME.fullmatch(table.others[column])
    count = as_text(table.cells[column]).nunique()
    return not is_split and 1 < count <= len(table.cells) / MIN_CLASS_SIZE


def _has_repeats(table: Columns, column: int) -> bool:
    # The first rows mostly tell, and spare a long table's conversion.
    parts = map(as_text, (table.cells[column].head(100), table.cells[column]))
    return any(not texts[texts != ""].is_unique for texts in parts)


def _candidates(table: Columns, role: str) -> list[int]:
    """The columns that could have the ids or the labels, with the likeliest first."""
    if role == "id":
        return [at for at in table.cells if as_text(table.cells[at]).is_unique]
    # Classes are more often words than features are, and more often come last.
    few = [at for at in table.others if may_be_classes(table, at)]
    return sorted(few, key=lambda at: (is_number(table.cells[at].iat[0]), -at))


def _undecided(table: Columns, role: str, candidates: list[int]) -> DataError:
    """The error for a table of nodes in which no column, or several, may have the `role`."""
    if candidates:
        fault = f"does not tell which column has the {role}s: {table.names(candidates)}"
        remedy = f"Name it, as in {role}_column={table.name(candidates[0])!r}."
    else:
        kind = "a different id in each row" if role == "id" else "labels that several nodes share"
        fault = f"has no column with {kind}, among {table.names(list(table.cells))}"
        remedy = f"Add one, or set `{role}_column`."
    if role == "id":
        remedy += f" Without ids, give {' or '.join(BY_ROW)}. If line 1 is misread, set `header`."
    return DataError(f"{table.path} {fault}. {remedy}")


def _unknown_ends(table: Columns, nodes: Columns) -> DataError:
    """The error for edges with too many columns, which suggests two that hold ids."""
    columns = [at for at, name in enumerate(table.header) if name]
    ends = [at for at in columns if as_text(table.cells[at]).isin(nodes.ids).all()]
    # A column that numbers the edges may look like ids too.
    ends = sorted(sorted(ends, key=lambda at: "edge" in plain(table.header[at]))[:2])
    example = list(map(table.name, dict.fromkeys([*ends, *columns])))[:3]
    return DataError(
        f"{table.path} does not tell which columns have the edges' ends: {table.names(columns)}. "
        f"Name them, as in edge_columns={example[:2]}, and the weights too if there are any, "
        f"as in edge_columns={example}."
    )
