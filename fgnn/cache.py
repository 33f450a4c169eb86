"""Arrays that take long to compute, kept by content and shared by every run and worker."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from fgnn.console import say
from fgnn.storage import cache_folder, is_intact, write_atomically

FORMAT = 1

Arrays = dict[str, Any]


class Entry:
    """One file in the cache's folder `kind`.

    `description` is all that decides its content. Where that cannot be told it is None, and then
    the entry stores nothing.
    """

    def __init__(self, kind: str, description: object) -> None:
        self._is_stored = description is not None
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
        if not is_intact(self.path):
            return None
        try:
            with self.path.open("rb") as file, np.load(file) as archive:
                arrays = dict(archive)
            whole = arrays.pop("format") == FORMAT and arrays.pop("key") == self.key
        except (OSError, ValueError, KeyError, TypeError, EOFError):
            return None
        return arrays if whole and arrays else None

    def save(self, arrays: Arrays) -> None:
        if self._is_stored and arrays:
            with write_atomically(self.path) as file:
                # The key comes last, so that an archive which has lost members lacks it.
                np.savez(file, **arrays, format=FORMAT, key=self.key)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """The system frees the lock when its holder dies, so none goes stale."""
        if not self._is_stored:
            yield
            return
        lock = FileLock(self.path.with_suffix(".lock"))
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            say(f"Waiting for another worker, which computes the same {self.path.parent.name}.")
            held = lock.acquire()
        with held:
            yield
