"""Open an npz file or a saved PyG `Data` as named arrays, and run no code from either."""

import pickle
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fgnn.data.files.raw import check_limit
from fgnn.errors import DataError


@contextmanager
def opened(path: Path) -> Iterator[Mapping[str, Any]]:
    """Open a file of arrays, whose content tells its format.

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
        else:
            yield graph_attributes(_load_saved(path, file), str(path))


def _load_saved(path: Path, file: Any) -> object:
    # Only those that PyG has not allowed already: leaving the block would take them from it.
    plain = [x for x in _plain_classes() if x not in torch.serialization.get_safe_globals()]
    try:
        with torch.serialization.safe_globals(plain), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of pickle protocols; the error below says enough
            with torch.sparse.check_sparse_tensor_invariants():
                return torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:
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


def _plain_classes() -> list[Any]:
    """The classes that a saved `Data` consists of. None of them runs code when it is loaded."""
    from torch_geometric.data.data import Data, DataEdgeAttr, DataTensorAttr
    from torch_geometric.data.storage import GlobalStorage

    rebuild_array, rebuild_scalar = np.empty(0).__reduce__()[0], np.int64(0).__reduce__()[0]
    dtypes = {type(np.dtype(code)) for code in "?bBhHiIlLqQefdU"}
    numpy = [np.ndarray, np.dtype, rebuild_array, rebuild_scalar, *dtypes]
    return [Data, DataEdgeAttr, DataTensorAttr, GlobalStorage, *numpy]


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
