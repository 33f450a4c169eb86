"""Open an npz file, a MATLAB file or a saved PyG `Data` as named arrays, and run no code in it."""

import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import torch
from torch import serialization

from fgnn.data.files import formats
from fgnn.data.files.raw import check_limit
from fgnn.errors import DataError


def read(path: Path) -> Mapping[str, Any]:
    """A file's arrays by their names. Its content tells its format, unless it ends in .mat.

    An npz file is read only as its arrays are asked for, since published ones also hold pickles.
    """
    sizes = {}
    with suppress(zipfile.BadZipFile, NotImplementedError, ValueError), zipfile.ZipFile(path) as x:
        sizes = {member.filename: member.file_size for member in x.infolist()}
    check_limit(path, max(path.stat().st_size, sum(sizes.values())), "bytes of arrays")
    if any(name.endswith(".npy") for name in sizes):
        return np.lib.npyio.NpzFile(path.open("rb"), own_fid=True, allow_pickle=False)
    is_saved = any(name.endswith("/data.pkl") for name in sizes)  # torch.save writes a zip archive
    if not is_saved and (sizes or formats.PACKED.search(path.name)):
        raise DataError(f"{path} is compressed. Unpack it, and point `path` at what it holds.")
    if path.suffix.lower() != ".mat":
        return graph_attributes(_load_saved(path), str(path))
    with formats.parsing(path, ".mat", "Save it with save(…, '-v7')."):
        arrays = {key: _uncelled(x) for key, x in scipy.io.loadmat(path).items() if key[:2] != "__"}
    check_limit(path, sum(x.size * x.dtype.itemsize for x in arrays.values()), "bytes of arrays")
    return arrays


def _uncelled(array: Any) -> Any:
    """A cell array of texts, in which MATLAB keeps labels, as an array of str; or else `array`."""
    cells = [np.ravel(cell) for cell in array.flat] if array.dtype == object else []
    if cells and all(cell.dtype.kind == "U" or not cell.size for cell in cells):
        return np.reshape([" ".join(cell) for cell in cells], array.shape)
    return array


def _load_saved(path: Path) -> object:
    """What `torch.save` has written, if it consists of tensors and plain classes."""
    before = serialization.get_safe_globals()
    serialization.clear_safe_globals()
    serialization.add_safe_globals([*({*before} - {defaultdict}), *_plain_classes()])
    try:
        quietly = warnings.catch_warnings(action="ignore")  # of protocols; the error says enough
        with quietly, torch.sparse.check_sparse_tensor_invariants():
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        if path.suffix.lower() not in ("", ".npz", ".pt", ".pth", ".bin"):
            raise formats.unread_format(path) from error
        fault = "is damaged, or is neither an npz file nor a saved PyG Data"
        if named := re.search(r"GLOBAL (\S+)", str(error)):
            fault = f"holds a {named[1]}, which could run code when read"
        raise DataError(
            f"{path} {fault}. Save one graph's arrays alone, with numpy.savez or "
            "torch.save(Data(x=x, edge_index=edge_index, y=y), path)."
        ) from error
    finally:
        serialization.clear_safe_globals()
        serialization.add_safe_globals(before)


def _plain_classes() -> list[Any]:
    """The classes that a saved `Data` consists of. None of them runs code."""
    from torch_geometric.data.data import Data, DataEdgeAttr, DataTensorAttr
    from torch_geometric.data.storage import AttrType, GlobalStorage

    rebuild_array, rebuild_scalar = np.empty(0).__reduce__()[0], np.int64(0).__reduce__()[0]
    dtypes = {type(np.dtype(code)) for code in "?bBhHiIlLqQefdU"}
    numpy = [np.ndarray, np.dtype, rebuild_array, rebuild_scalar, *dtypes]
    # PyG's transforms leave a defaultdict in a Data, and torch's safe loader fills only a dict.
    as_dict: Any = (lambda *_: {}, "collections.defaultdict")
    return [Data, DataEdgeAttr, DataTensorAttr, GlobalStorage, AttrType, *numpy, as_dict]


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
