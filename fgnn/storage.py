"""Where files are kept between runs, and how they are written."""

import errno
import os
import tempfile
import time
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import platformdirs

from fgnn.errors import DataError

LEFT_OVER_AFTER_SECONDS = 3600  # no write takes so long

_PACKAGE = Path(__file__).parent
# A wheel carries conf/ and sweeps/ inside the package; a checkout has them beside it.
ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent


class DiskFullError(DataError, OSError):
    """Nothing more can be stored, so a sweep stops."""


def cache_folder() -> Path:
    """`FGNN_CACHE`, or the platform's cache folder."""
    return Path(os.environ.get("FGNN_CACHE") or platformdirs.user_cache_dir("fgnn")).expanduser()


def check_writable(folder: Path, setting: str) -> None:
    """Before long work whose outcome would be lost. `setting` is what moves the folder.

    It leaves nothing behind, not even the folder.
    """
    try:
        existing = next(x for x in (folder, *folder.absolute().parents) if os.path.lexists(x))
        with _naming_a_full_disk(folder), tempfile.TemporaryFile(dir=existing) as file:
            file.write(b"A full disk still takes an empty file.")
    except DiskFullError:
        raise
    except OSError as error:
        raise DataError(
            f"{folder} cannot be written: {error.strerror}. Point {setting} at another folder."
        ) from error


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is whole."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    with _naming_a_full_disk(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Atomically, and as UTF-8 whatever the locale."""
    with write_atomically(path) as file:
        file.write(text.encode())


def is_intact(archive: Path) -> bool:
    """Whether a file of `torch.save` or `numpy.savez` is there and matches its checksums.

    torch never checks them, and NumPy only for an array that it reads to the end.
    """
    try:
        with zipfile.ZipFile(archive) as members:
            return members.testzip() is None
    except Exception:  # a damaged archive raises errors of many kinds
        return False


def remove_leftovers(folder: Path) -> None:
    """Delete what `write_atomically` had begun when its process was killed."""
    for partial in folder.rglob(f".*.{'[0-9a-f]' * 8}.partial"):
        with suppress(OSError):
            if time.time() - partial.stat().st_mtime > LEFT_OVER_AFTER_SECONDS:
                partial.unlink()


@contextmanager
def _naming_a_full_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise DiskFullError(
            f"{path} cannot be written: {error.strerror}. What was stored before is unharmed. "
            "Free some room on that disk, and repeat the command."
        ) from error
