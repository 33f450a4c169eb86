"""Unpack a file, and hand it to the library that reads the format which its suffix names."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse as sp
from pandas.io.common import get_handle

from fgnn.data.files.raw import LIMITS, check_limit, listed
from fgnn.errors import DataError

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
def parsing(path: Path) -> Iterator[None]:
    """Restate what a library raises in the block. A damaged file gives errors of many kinds."""
    suffix = split_name(path)[1]
    try:
        yield
    except Exception as error:
        if isinstance(error, DataError) or getattr(error, "filename", None):
            raise
        if isinstance(error, ImportError) and (extra := _EXTRAS.get(suffix)):
            fault = f"needs fgnn's extra [{extra}]: pip install 'fgnn[{extra}]'"
        else:
            fault = f"cannot be read as {suffix or 'text'}: {str(error)[:200]}. Save it again."
        raise DataError(f"{path} {fault}") from error


def read_text(path: Path, rows_are: str) -> bytes:
    """The `nodes` or the `edges` in a file as delimited text, so that one reader serves all."""
    suffix = split_name(path)[1]
    if suffix in UNREAD:
        raise unread_format(path)
    with parsing(path):
        file = _unpacked(path)
        if suffix == ".xlsx":
            return str(_sheet(path, file, rows_are).to_csv(header=False, index=False)).encode()
        if suffix in (".parquet", *GRAPHS):
            frame = (
                _attributes(file, suffix, rows_are) if suffix in GRAPHS else _parquet(path, file)
            )
            return str(frame.to_csv(index=any(frame.index.names))).encode()
        return file.getvalue()


def read_matrix(path: Path, nodes: int) -> sp.coo_array:
    """The adjacency in a Matrix Market file, which must be of so many `nodes`."""
    with parsing(path):
        content = _unpacked(path).getvalue()
        rows, columns, entries, _, field, _ = scipy.io.mminfo(io.BytesIO(content))
        check_limit(path, entries, "edges")
        if (rows, columns) != (nodes, nodes) or field == "complex":
            raise DataError(
                f"{path} is a {field} {rows:,} × {columns:,} matrix. Give a row and a column of "
                f"weights for each of the {nodes:,} nodes, and list the unlabelled nodes too."
            )
        return sp.coo_array(scipy.io.mmread(io.BytesIO(content)), dtype=np.float32)


def _unpacked(path: Path) -> io.BytesIO:
    limit = LIMITS["bytes in a table"]
    check_limit(path, path.stat().st_size, "bytes in a table")
    with get_handle(path.absolute(), "rb", compression="infer", is_text=False) as opened:
        content = opened.handle.read(limit + 1)
    if len(content) > limit:
        raise DataError(f"{path} unpacks to more than the limit of {limit:,} bytes. Give arrays.")
    return io.BytesIO(content)


def _sheet(path: Path, file: io.BytesIO, rows_are: str) -> pd.DataFrame:
    """A workbook's only sheet that has cells, or else the one that is named `rows_are`."""
    from openpyxl import load_workbook

    unpacked = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
    check_limit(path, unpacked, "bytes in a table")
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


def _attributes(file: io.BytesIO, suffix: str, rows_are: str) -> pd.DataFrame:
    """A row for each node or edge of a GraphML, GML or GEXF file, with its attributes."""
    import networkx as nx

    if suffix == ".gml":  # its labels are names for display, which may be absent or repeated
        graph = nx.read_gml(file, label=None)
    else:
        graph = nx.read_graphml(file) if suffix == ".graphml" else nx.read_gexf(file)
    default = graph.graph.get(f"{rows_are[:-1]}_default", {})
    if rows_are == "nodes":
        return pd.DataFrame([default | x | {"id": node} for node, x in graph.nodes(data=True)])
    rows = [default | x | {"source": u, "target": v} for u, v, x in graph.edges(data=True)]
    # Gephi leaves out a weight of 1.
    return pd.DataFrame(rows or {"source": [], "target": []}).fillna({"weight": 1})
