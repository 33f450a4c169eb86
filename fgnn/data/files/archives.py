"""Open an npz file, a MATLAB file or a saved PyG `Data` as named arrays, and run no code in it."""

import pickle
import re
import warnings
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp
import torch
from torch import serialization

from fgnn.data.files import formats
from fgnn.data.files.raw import LIMITS, check_limit
from fgnn.errors import DataError


@contextmanager
def opened(path: Path) -> Iterator[Mapping[str, Any]]:
    """Open a file of arrays, whose content tells its format unless it ends in .mat.

    An npz file is read only as its arrays are asked for, since published ones also hold pickles.
    """
    check_limit(path, path.stat().st_size, "bytes of arrays")
    with path.open("rb") as file:
        try:
            members = zipfile.ZipFile(file).infolist()
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            members = []
        check_limit(path, sum(member.file_size for member in members), "bytes of arrays")
        file.seek(0)
        if any(member.filename.endswith(".npy") for member in members):
            yield np.lib.npyio.NpzFile(file, allow_pickle=False)
        elif path.suffix.lower() == ".mat":
            yield _load_matlab(path, file)
        else:
            yield graph_attributes(_load_saved(path, file), str(path))


def _load_matlab(path: Path, file: Any) -> dict[str, Any]:
    with formats.parsing(path):
        if (version := scipy.io.matlab.matfile_version(file)[0]) == 2:
            raise DataError(f"{path} is in MATLAB's HDF5 format. Save it with save(…, '-v7').")
        # A packed variable follows the file's header and its own tag. It may understate its size.
        variables = (
            (x.getvalue() for _, x in scipy.io.matlab.varmats_from_mat(file)) if version else ()
        )
        packed, most = (x[136:] for x in variables if x[128] == 15), LIMITS["bytes of arrays"] + 1
        for size in accumulate(len(zlib.decompressobj().decompress(x, most)) for x in packed):
            check_limit(path, size, "bytes of arrays")
        arrays = {key: x for key, x in scipy.io.loadmat(file).items() if not key.startswith("__")}
        for key in [key for key in arrays if sp.issparse(arrays[key])]:
            check_limit(path, max(arrays[key].shape), "nodes")
            arrays[key].check_format(full_check=True)  # SciPy's routines trust the indices
            arrays[key] = sp.csr_array(arrays[key])
        return arrays


def _load_saved(path: Path, file: Any) -> object:
    try:
        with _allowing_plain_classes(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of pickle protocols; the error below says enough
            with torch.sparse.check_sparse_tensor_invariants():
                return torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:
        if path.suffix.lower() not in ("", ".npz", ".pt", ".pth", ".bin"):
            raise formats.unread_format(path) from error
        named = re.search(r"GLOBAL (\S+)", str(error))
        if named and isinstance(error, pickle.UnpicklingError):
            raise DataError(
                f"{path} holds a {named[1]}, which could run code when read. Save one graph's "
                "tensors alone: torch.save(Data(x=x, edge_index=edge_index, y=y), path)."
            ) from error
        raise DataError(
            f"{path} is damaged, or is neither an npz file nor a saved PyG Data. "
            "Write it with numpy.savez or torch.save."
        ) from error


@contextmanager
def _allowing_plain_classes() -> Iterator[None]:
    """Let torch load the classes that a saved `Data` consists of. None of them runs code."""
    from torch_geometric.data.data import Data, DataEdgeAttr, DataTensorAttr
    from torch_geometric.data.storage import AttrType, GlobalStorage

    rebuild_array, rebuild_scalar = np.empty(0).__reduce__()[0], np.int64(0).__reduce__()[0]
    dtypes = {type(np.dtype(code)) for code in "?bBhHiIlLqQefdU"}
    numpy: list[Any] = [np.ndarray, np.dtype, rebuild_array, rebuild_scalar, *dtypes]
    pyg = [Data, DataEdgeAttr, DataTensorAttr, GlobalStorage, AttrType]
    # PyG's transforms leave a defaultdict in a Data, and torch's safe loader fills only a dict.
    as_dict: Any = (lambda *_: {}, "collections.defaultdict")
    before = serialization.get_safe_globals()
    serialization.clear_safe_globals()
    serialization.add_safe_globals([*({*before} - {defaultdict}), *pyg, *numpy, as_dict])
    try:
        yield
    finally:
        serialization.clear_safe_globals()
        serialization.add_safe_globals(before)


def graph_attributes(saved: object, name: str) -> Mapping[str, Any]:
    """The attributes of one graph, by name.

    Args:
        saved: A `Data`, its dictionary, a list of one, or the tuple that a PyG dataset stores.
        name: What messages call it.
    """
    from torch_geometric.data import Data

    if isinstance(saved, list | tuple) and saved and all(x is None for x in saved[1:2]):
        saved = saved[0]
    if isinstance(saved, Data):
        saved = saved.to_dict()
    if not isinstance(saved, dict):
        raise DataError(
            f"{name} holds a {type(saved).__name__}. Give one graph with one kind of node, "
            "as a torch_geometric.data.Data."
        )
    return {str(key): value for key, value in saved.items() if value is not None}
