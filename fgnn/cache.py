"""Arrays that take long to compute, kept by content and shared by every run and worker."""

import hashlib
import inspect
import json
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from fgnn.console import say
from fgnn.storage import cache_folder, write_atomically

FORMAT = 1
_STABLE = ("builtins", "abc", "typing", "fgnn", "torch")  # base classes that no user edits

Arrays = dict[str, Any]

_hashes: dict[Callable[..., Any], str] = {}


class Entry:
    """One file in the cache's folder `kind`. `description` is all that decides its content."""

    def __init__(self, kind: str, description: object) -> None:
        self.key = json.dumps(description, sort_keys=True, default=repr)
        name = hashlib.sha256(self.key.encode()).hexdigest()[:24]
        self.path = cache_folder() / kind / f"{name}.npz"

    def get(self, compute: Callable[[], Arrays]) -> Arrays:
        """The stored arrays. Of several workers that find none, only one computes them."""
        if (arrays := self.load()) is None:
            with self.lock():
                if (arrays := self.load()) is None:
                    self.save(arrays := compute())
        return arrays

    def load(self) -> Arrays | None:
        """None if the entry is absent or damaged; the archive's checksums tell."""
        try:
            with self.path.open("rb") as file, np.load(file) as archive:
                arrays = dict(archive)
            whole = arrays.pop("format") == FORMAT and arrays.pop("key") == self.key
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
            return None
        return arrays if whole and arrays else None

    def save(self, arrays: Arrays) -> None:
        with write_atomically(self.path) as file:
            np.savez(file, format=FORMAT, key=self.key, **arrays)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """The system frees the lock when its holder dies, so none goes stale."""
        lock = FileLock(self.path.with_suffix(".lock"))
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            say(f"Waiting for another worker, which computes the same {self.path.parent.name}.")
            held = lock.acquire()
        with held:
            yield


def code_revision(kind: Callable[..., Any], own_revision: int) -> int | str:
    """A hash of the files of a user's class and its bases. For fgnn's own, a number stands in."""
    if kind.__module__.startswith("fgnn."):
        return own_revision
    if kind not in _hashes:  # a later edit does not reach a class that is loaded
        _hashes[kind] = _hash_files(kind)
    return _hashes[kind]


def _hash_files(kind: Callable[..., Any]) -> str:
    bases = [
        x for x in getattr(kind, "__mro__", ())[1:] if x.__module__.partition(".")[0] not in _STABLE
    ]
    try:
        files = dict.fromkeys(Path(inspect.getfile(x)) for x in (kind, *bases))
        return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
    except (OSError, TypeError):  # typed into a notebook, so there is no telling what it was
        return uuid.uuid4().hex
