"""Unpack a file, and hand it to the library that reads the format which its suffix names."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import scipy.io
from pandas.io.common import get_handle

from fgnn.data.files.raw import LIMITS, check_limit, listed
from fgnn.errors import DataError

TEXT = (".csv", ".tsv", ".txt")
TABLES = (*TEXT, ".edgelist", ".xlsx", ".parquet", ".mtx")
GRAPHS = (".graphml", ".gml", ".gexf")
PACKED = re.compile(r"\.(gz|bz2|xz|zip)$", re.IGNORECASE)
# Formats in which graphs are published, and from which fgnn reads no table.
UNREAD = re.compile(r"\.(xlsb?|ods|h5|hdf5|pkl|g?pickle|json|net|np[yz]|mat|pt|dot|feather)")
_EXTRAS = {".xlsx": "excel", ".parquet": "parquet"}


def split_name(path: Path) -> tuple[str, str]:
    """The stem and the format's suffix: `Nodes.csv.gz` → `nodes` and `.csv`."""
    name = Path(PACKED.sub("", path.name.lower()))
    return name.stem, name.suffix


def unread_format(path: Path) -> DataError:
    """The error for a format that fgnn does not read, which says how to convert the file."""
    return DataError(
        f"{path}: fgnn does not read {split_name(path)[1]} files as a table or a graph. Load it "
        "in Python, and save it with DataFrame.to_csv, networkx.write_graphml or numpy.savez."
    )


@contextmanager
def parsing(what: object, form: str, remedy: str = "Save it again.") -> Iterator[None]:
    """Restate what a library raises in the block. A damaged file gives errors of many kinds.

    Args:
        what: The file or the array that is read.
        form: What it is read as, such as its suffix.
        remedy: What to advise.
    """
    try:
        yield
    except Exception as error:
        if isinstance(error, DataError) or getattr(error, "filename", None):
            raise
        fault = f"cannot be read as {form}: {str(error)[:200]}. {remedy}"
        if isinstance(error, ImportError) and (extra := _EXTRAS.get(form)):
            fault = f"needs fgnn's extra [{extra}]: pip install 'fgnn[{extra}]'"
        raise DataError(f"{what} {fault}") from error


def unpacked(path: Path) -> bytes:
    """The content of a file that may be compressed."""
    with get_handle(path.absolute(), "rb", compression="infer", is_text=False) as opened:
        content: bytes = opened.handle.read(LIMITS["bytes in a table"] + 1)
    check_limit(path, len(content), "bytes in a table")
    return content


def read_sheet(path: Path, rows_are: str) -> tuple[pd.DataFrame, list[str]]:
    """A workbook's only sheet with cells, or else the one named `rows_are`, and its others' names.

    The sheet comes whole, with its title and its header among the rows.
    """
    file = io.BytesIO(unpacked(path))
    book = pd.read_excel(file, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    sheets = {name.strip().lower(): sheet for name, sheet in book.items() if sheet.size}
    if len(sheets) != 1 and rows_are not in sheets:
        names = listed(list(map(repr, book)))
        raise DataError(f"{path} has the sheets {names}. Name the one with the rows {rows_are!r}.")
    sheet = sheets.pop(rows_are if rows_are in sheets else min(sheets))
    check_limit(path, sheet.memory_usage(deep=True).sum(), "bytes of arrays")
    return sheet, list(sheets)


def read_parquet(path: Path) -> pd.DataFrame:
    """A Parquet table, with a named index as its first columns."""
    check_limit(path, path.stat().st_size, "bytes of arrays")
    file = io.BytesIO(unpacked(path)) if PACKED.search(path.name) else path.absolute()
    frame = pd.read_parquet(file, dtype_backend="pyarrow")  # long ids stay whole beside a gap
    check_limit(path, frame.memory_usage(deep=True).sum(), "bytes of arrays")
    return frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)


def read_matrix(path: Path) -> object:
    """The dense or sparse matrix in a Matrix Market file."""
    with parsing(path, ".mtx"):
        return scipy.io.mmread(io.BytesIO(unpacked(path)))


def read_graph(path: Path, rows_are: str, text: Callable[[], str]) -> pd.DataFrame:
    """A row for each node or edge in a GraphML, GML or GEXF file, with its attributes.

    Args:
        path: The file.
        rows_are: `edges`, or else the nodes are read.
        text: Decodes a GML file. An XML file declares its own encoding.
    """
    import networkx as nx

    if (suffix := split_name(path)[1]) == ".gml":
        # NetworkX refuses a repeated edge unless the file announces it, and few writers do.
        gml = re.sub(r"graph\s*\[", r"\g<0> multigraph 1 ", text(), count=1)
        graph = nx.parse_gml(gml, label=None)  # labels are for display, and may be repeated
    else:
        read = nx.read_graphml if suffix == ".graphml" else nx.read_gexf
        graph = read(io.BytesIO(unpacked(path)))
    default = graph.graph.get("edge_default" if rows_are == "edges" else "node_default", {})
    if rows_are != "edges":
        return pd.DataFrame([default | x | {"id": node} for node, x in graph.nodes(data=True)])
    rows = [default | x | {"source": u, "target": v} for u, v, x in graph.edges(data=True)]
    # Gephi leaves out a weight of 1.
    return pd.DataFrame(rows or {"source": [], "target": []}).fillna({"weight": 1})
