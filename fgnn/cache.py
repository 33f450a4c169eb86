"""Arrays that take long to compute, kept by content and shared by every run and worker.

The cache only saves time. Where it cannot be written, a run warns once and does without.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from fgnn import reads
from fgnn.console import say
from fgnn.errors import SettingError
from fgnn.storage import cache_folder, is_intact, write_atomically

FORMAT = 1
KINDS = ("attacks", "models", "votes")  # the folders of entries; downloads are never evicted
DEFAULT_GIGABYTES = 10
_NAMES = "[0-9a-f]" * 24 + ".npz"  # the folder may hold files of the user's too
Arrays = dict[str, Any]


def _own_code() -> str:
    """A digest of fgnn's source, and of the versions of the libraries that compute for it."""
    libraries = " ".join(map(version, ("torch", "numpy", "scipy", "numba", "torchdiffeq")))
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return hashlib.sha256(libraries.encode() + b"".join(sources)).hexdigest()[:24]


OWN_CODE = _own_code()  # on import, as a later edit does not reach the code that is loaded


class Entry:
    """One file in the cache's folder `kind`.

    `description` is all that decides its content, apart from fgnn's own code. Where that cannot be
    told it is None, and then the entry stores nothing. Nor does it after a user's code has read a
    file that was not known when the entry was made.
    """

    def __init__(self, kind: str, description: object) -> None:
        self._is_stored, self._limit = description is not None, _size_limit()
        self._known_files = set(reads.opened)
        self.key = json.dumps([OWN_CODE, description], sort_keys=True, default=repr)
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
        with suppress(OSError):
            os.utime(self.path)  # what is in use is evicted last
        return arrays if whole and arrays else None

    def save(self, arrays: Arrays) -> None:
        """Store the `arrays`. Beyond the size limit, the entries unused for longest go."""
        if self._is_stored and arrays and self._known_files.issuperset(reads.opened):
            with _optional():
                with write_atomically(self.path) as file:
                    # The key comes last, so that an archive which has lost members lacks it.
                    np.savez(file, **arrays, format=FORMAT, key=self.key)
                _evict(self._limit)

    def discard(self) -> None:
        with _optional():
            self.path.unlink(missing_ok=True)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """The system frees the lock when its holder dies, so none goes stale."""
        with ExitStack() as held:
            if self._is_stored:
                with _optional():
                    held.enter_context(self._acquire())
            yield

    def _acquire(self) -> Any:
        lock = FileLock(self.path.with_suffix(".lock"))
        try:
            return lock.acquire(blocking=False)
        except Timeout:
            say(f"Waiting for another worker, which computes the same {self.path.parent.name}.")
            return lock.acquire()


def _size_limit() -> float:
    """In bytes."""
    text = os.environ.get("FGNN_CACHE_GB") or DEFAULT_GIGABYTES
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise SettingError(f"FGNN_CACHE_GB={text} is not allowed: give a number of gigabytes, as in 5.")


def _evict(limit: float) -> None:
    entries = []
    for path in (x for kind in KINDS for x in (cache_folder() / kind).rglob(_NAMES)):
        with suppress(FileNotFoundError):  # another worker has evicted it
            entries.append((path.stat(), path))
    for status, path in sorted(entries, key=lambda x: x[0].st_mtime_ns, reverse=True):
        if (limit := limit - status.st_size) < 0:
            path.unlink(missing_ok=True)


@contextmanager
def _optional() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        _warn_once(cache_folder(), (error.__cause__ or error).args[-1])


@cache
def _warn_once(folder: Path, reason: str) -> None:
    say(
        f"warning: the cache {folder} cannot be written: {reason}. Runs go on without it, and may "
        "repeat each other's work. Point FGNN_CACHE at another folder."
    )
