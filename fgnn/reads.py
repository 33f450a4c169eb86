"""The files that a user's code reads when fgnn calls it. They decide a number as that code does.

Python announces each `open` to an audit hook. A library that opens its files in C goes unseen.
"""

import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path
from types import FrameType
from typing import Any

_OWN = ("fgnn.", "hydra_plugins.fgnn_")
_LIBRARY_PLACES = ("site-packages", "dist-packages", sysconfig.get_path("stdlib"), "<frozen")
# What these open is code, or their own cache of it. A digest has a module's variables anyway.
_CODE_READERS = ("importlib.", "numba.", "triton.", "torch._dynamo", "torch._inductor")

opened: list[Path] = []  # by a user's code in this process, in order


@cache
def watch() -> None:
    """Begin to fill `opened`. A hook slows Python a little, so it waits for a user's code."""
    sys.addaudithook(_note)


def files_digest(paths: Iterable[Path]) -> str:
    """A hash of what the files hold now, wherever they lie. It is empty if none holds anything."""
    found = ((x, x.stat()) for x in set(paths) if x.is_file())
    hashes = {_content_hash(x, stat.st_mtime_ns, stat.st_size) for x, stat in found if stat.st_size}
    return hashlib.sha256(b"".join(sorted(hashes))).hexdigest()[:12] if hashes else ""


@lru_cache(4096)
def _content_hash(path: Path, *_state: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or isinstance(arguments[0], int) or arguments[2] & os.O_WRONLY:
        return
    path = os.path.abspath(os.fsdecode(arguments[0]))
    if not (path.endswith(".py") or _is_of_library(path)) and _is_for_user(sys._getframe(1)):
        opened.append(Path(path))


def _is_for_user(frame: FrameType | None) -> bool:
    """Whether the nearest caller outside the libraries is a user's, and fgnn has called that."""
    has_user = False
    while frame is not None:
        file, module = frame.f_code.co_filename, f"{frame.f_globals.get('__name__')}."
        if module.startswith(_CODE_READERS):
            return False
        if module.startswith(_OWN):
            return has_user
        has_user, frame = has_user or not _is_of_library(file), frame.f_back
    return False


def _is_of_library(file: str) -> bool:
    return any(place in file for place in _LIBRARY_PLACES)
