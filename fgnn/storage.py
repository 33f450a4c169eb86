"""Where files are kept between runs, and how they are written."""

import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import platformdirs

from fgnn.errors import DataError


def cache_folder() -> Path:
    """`FGNN_CACHE`, or the platform's cache folder."""
    return Path(os.environ.get("FGNN_CACHE") or platformdirs.user_cache_dir("fgnn")).expanduser()


def check_writable(folder: Path, setting: str) -> None:
    """Before long work whose outcome would be lost. `setting` is what moves the folder."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise DataError(
            f"{folder} cannot be written: {error.strerror}. Point {setting} at another folder."
        ) from error


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
