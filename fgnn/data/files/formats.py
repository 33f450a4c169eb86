"""Unpack a file, and hand it to the library that reads the format which its suffix names."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
from pandas.io.common import get_handle

from fgnn.data.files.raw import LIMITS, check_limit, listed
from fgnn.errors import DataError
from fgnn.tables import as_utf8

TEXT = (".csv", ".tsv", ".txt")
TABLES = (*TEXT, ".edgelist", ".xlsx", ".parquet", ".mtx")
GRAPHS = (".graphml", ".gml", ".gexf")
_EXTRAS = {".xlsx": "excel", ".parquet": "parquet"}
# Formats in which graphs are published, and which fgnn does not read, with a function that does.
UNREAD = {
    **dict.fromkeys((".xls", ".xlsb", ".ods"), "pandas.read_excel"),
    **dict.fromkeys((".h5", ".hdf5"), "h5py.File"),
    **dict.fromkeys((".pkl", ".pickle", ".gpickle"), "pickle.load, if you trust it"),
    **{".json": "networkx.node_link_graph", ".net": "networkx.read_pajek", ".npy": "numpy.load"},
    **{".dot": "networkx.nx_pydot.read_dot", ".feather": "pandas.read_feather"},
}


def split_name(path: Path) -> tuple[str, str]:
    """The stem and the format's suffix: `Nodes.csv.gz` → `nodes` and `.csv`."""
    name = Path(re.sub(r"\.(gz|bz2|xz|zip)$", "", path.name.lower()))
    return name.stem, name.suffix


def unread_format(path: Path) -> DataError:
    """The error for a format that fgnn does not read, which says how to convert the file."""
    reader = UNREAD.get(split_name(path)[1], "the program that wrote it")
    return DataError(
        f"{path}: fgnn does not read {''.join(path.suffixes[-2:])} files. Open it with {reader}, "
        "and save it with DataFrame.to_csv, networkx.write_graphml or numpy.savez."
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


def read_text(path: Path, rows_are: str) -> bytes:
    """The `nodes` or the `edges` in a file as delimited text, so that one reader serves all."""
    suffix = split_name(path)[1]
    if suffix in UNREAD:
        raise unread_format(path)
    with parsing(path, suffix or "text"):
        content = _unpacked(path)
        if suffix == ".xlsx":
            text = _sheet(path, io.BytesIO(content), rows_are).to_csv(header=False, index=False)
        elif suffix == ".parquet":
            frame = _parquet(path, io.BytesIO(content))
            text = frame.to_csv(index=any(frame.index.names))
        elif suffix in GRAPHS:
            text = _attributes(_graph(path, content), rows_are).to_csv(index=False)
        else:
            return content
        return str(text).encode()


def read_matrix(path: Path) -> Any:
    """The dense or sparse matrix in a Matrix Market file."""
    with parsing(path, ".mtx"):
        content = _unpacked(path)
        check_limit(path, scipy.io.mminfo(io.BytesIO(content))[2], "edges")
        return scipy.io.mmread(io.BytesIO(content))


def check_archive(path: Path, file: Path | io.BytesIO, limit: str) -> list[str]:
    """Refuse a zip archive that unpacks to too much, and list its names. Other files have none.

    Args:
        path: The file's name, for the message.
        file: The file or its content.
        limit: The key of `LIMITS` that applies.
    """
    with suppress(zipfile.BadZipFile, NotImplementedError, ValueError), zipfile.ZipFile(file) as x:
        check_limit(path, sum(member.file_size for member in x.infolist()), limit)
        return x.namelist()
    return []


def _unpacked(path: Path) -> bytes:
    check_limit(path, path.stat().st_size, "bytes in a table")
    with get_handle(path.absolute(), "rb", compression="infer", is_text=False) as opened:
        content: bytes = opened.handle.read(LIMITS["bytes in a table"] + 1)
    check_limit(path, len(content), "bytes in a table")
    return content


def _sheet(path: Path, file: io.BytesIO, rows_are: str) -> pd.DataFrame:
    """A workbook's only sheet that has cells, or else the one that is named `rows_are`."""
    from openpyxl import load_workbook

    check_archive(path, file, "bytes in a table")
    tabs = load_workbook(file, read_only=True).worksheets  # pandas pads up to the farthest cell
    check_limit(path, sum((x.max_row or 0) * (x.max_column or 0) for x in tabs), "bytes in a table")
    book = pd.read_excel(file, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    sheets = {name.strip().lower(): sheet for name, sheet in book.items() if sheet.size}
    if len(sheets) != 1 and rows_are not in sheets:
        names = listed(list(map(repr, book)))
        raise DataError(f"{path} has the sheets {names}. Name the one with the rows {rows_are!r}.")
    return sheets.get(rows_are, next(iter(sheets.values())))


def _parquet(path: Path, file: io.BytesIO) -> pd.DataFrame:
    from pyarrow import compute, parquet

    stored = parquet.read_metadata(file)
    chunks = [stored.row_group(at).to_dict()["columns"] for at in range(stored.num_row_groups)]
    sizes = (max(x["total_uncompressed_size"], 2 * x["num_values"]) for y in chunks for x in y)
    check_limit(path, size := sum(sizes), "bytes in a table")
    # A text is stored once, however many rows repeat it.
    texts = [x.path for x in stored.schema if x.physical_type == "BYTE_ARRAY" and x.path == x.name]
    for column in parquet.read_table(file, columns=texts, read_dictionary=texts).columns:
        for x in column.chunks:
            size += compute.sum(compute.binary_length(x.dictionary).take(x.indices)).as_py() or 0
    check_limit(path, size, "bytes in a table")
    frame = pd.read_parquet(file, dtype_backend="numpy_nullable")
    for name in frame.columns[frame.dtypes == np.dtype(object)]:  # NumPy would abridge a vector
        frame[name] = [x.tolist() if isinstance(x, np.ndarray) else x for x in frame[name]]
    return frame


def _graph(path: Path, content: bytes) -> Any:
    """The NetworkX graph in a GraphML, GML or GEXF file."""
    import networkx as nx

    if (suffix := split_name(path)[1]) != ".gml":
        return (nx.read_graphml if suffix == ".graphml" else nx.read_gexf)(io.BytesIO(content))
    # NetworkX refuses a repeated edge unless the file announces it, and few writers do.
    text = re.sub(r"graph\s*\[", r"\g<0> multigraph 1 ", as_utf8(path, content).decode(), count=1)
    return nx.parse_gml(text, label=None)  # labels are for display, and may be absent or repeated


def _attributes(graph: Any, rows_are: str) -> pd.DataFrame:
    """A row for each node or edge of a NetworkX graph, with its attributes."""
    default = graph.graph.get(f"{rows_are[:-1]}_default", {})
    if rows_are == "nodes":
        return pd.DataFrame([default | x | {"id": node} for node, x in graph.nodes(data=True)])
    rows = [default | x | {"source": u, "target": v} for u, v, x in graph.edges(data=True)]
    # Gephi leaves out a weight of 1.
    return pd.DataFrame(rows or {"source": [], "target": []}).fillna({"weight": 1})
