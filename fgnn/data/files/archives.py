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
    """The file's content tells what it is, and not its name."""
    check_limit(path, path.stat().st_size, "bytes of arrays")
    with path.open("rb") as file:
        try:
            members = zipfile.ZipFile(file).infolist()
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            members = []
        check_limit(path, sum(member.file_size for member in members), "bytes of arrays")
        file.seek(0)
        if any(member.filename.endswith(".npy") for member in members):
            yield _Npz(path, np.lib.npyio.NpzFile(file, allow_pickle=False))
        else:
            yield graph_attributes(_load_saved(path, file), str(path))


class _Npz(Mapping[str, Any]):
    """Reads an array only when it is asked for: the published files hold pickles beside theirs."""

    def __init__(self, path: Path, arrays: Mapping[str, Any]) -> None:
        self._path, self._arrays = path, arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __getitem__(self, key: str) -> Any:
        try:
            return self._arrays[key]
        except Exception as error:  # a damaged archive raises errors of many kinds
            if "allow_pickle" in str(error):
                raise DataError(
                    f"{self._path}: {key} holds Python objects, which could run code when read. "
                    "Save it as an array of numbers or of str, and a sparse matrix as its "
                    "_data, _indices, _indptr and _shape."
                ) from error
            raise DataError(f"{self._path}: {key} is damaged ({error}). Save it again.") from error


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
    """What a `Data` consists of. All of them only hold values."""
    from torch_geometric.data.data import Data, DataEdgeAttr, DataTensorAttr
    from torch_geometric.data.storage import GlobalStorage

    rebuild_array, rebuild_scalar = np.empty(0).__reduce__()[0], np.int64(0).__reduce__()[0]
    dtypes = {type(np.dtype(code)) for code in "?bBhHiIlLqQefdU"}
    numpy = [np.ndarray, np.dtype, rebuild_array, rebuild_scalar, *dtypes]
    return [Data, DataEdgeAttr, DataTensorAttr, GlobalStorage, *numpy]


def graph_attributes(saved: object, name: str) -> Mapping[str, Any]:
    """Of a `Data`, its dictionary, a list of one, or the tuple that a PyG dataset stores."""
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
