"""Computed attacks, kept by content and shared by every model, seed and worker."""

import hashlib
import inspect
import json
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock, Timeout
from torch import Tensor

from fgnn import seeds
from fgnn.attacks.modification.flips import FlipAttack, Flips, GreedyAttack, apply_flips, no_pairs
from fgnn.attacks.target import Target
from fgnn.console import progress, say
from fgnn.storage import cache_folder, write_atomically

FORMAT = 1
# Raise this when a built-in attack comes to give other flips, so that old entries are not reused.
REVISION = 1
SECONDS_BETWEEN_SAVES = 5


def cached_flips(attack: FlipAttack, target: Target, seed: int) -> Flips:
    """The attack's flips: published, from the cache, or computed now."""
    if stored := attack.stored(target):
        return stored
    key, budget = _key(attack, target, seed), attack.budget(target.graph)
    path = cache_folder() / "attacks" / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.npz"

    def is_enough(pairs: Tensor) -> bool:
        return not isinstance(attack, GreedyAttack) or pairs.shape[1] >= budget

    if (pairs := _load(path, key)) is None or not is_enough(pairs):
        with _lock(path):
            pairs, rng = _load(path, key), seeds.generator("attack", seed)
            if isinstance(attack, GreedyAttack):
                pairs = _extend(attack, target, rng, pairs, path, key)
            elif pairs is None:
                pairs = attack(target, rng).pairs.cpu()
                apply_flips(target.graph, Flips(pairs), budget)  # what it refuses is not kept
                _save(path, key, pairs)
    return Flips(pairs[:, :budget] if isinstance(attack, GreedyAttack) else pairs)


def _extend(
    attack: GreedyAttack,
    target: Target,
    rng: np.random.Generator,
    pairs: Tensor | None,
    path: Path,
    key: str,
) -> Tensor:
    """Go on from the stored flips, and save on the way, so that an interruption loses little."""
    pairs = no_pairs() if pairs is None else pairs
    budget, before, saved_at = attack.budget(target.graph), pairs.shape[1], time.monotonic()
    steps = attack.extend(target, rng, pairs)
    try:
        with progress(type(attack).__name__, budget - before) as advance:
            while pairs.shape[1] < budget:
                pairs = next(steps)
                advance(pairs.shape[1] - before, f"flip {pairs.shape[1]} of {budget}")
                if time.monotonic() - saved_at > SECONDS_BETWEEN_SAVES:
                    _save(path, key, pairs)
                    saved_at = time.monotonic()
    finally:
        if pairs.shape[1] > before:
            _save(path, key, pairs)
    return pairs


def _key(attack: FlipAttack, target: Target, seed: int) -> str:
    kind = type(attack)
    # A rate of 1 and one of 1.0 are the same.
    settings = {key: float(x) if type(x) is int else x for key, x in vars(attack).items()}
    settings.pop("source", None)
    if isinstance(attack, GreedyAttack):
        del settings["rate"]
    revision: object = REVISION
    if not kind.__module__.startswith("fgnn."):  # a user's attack changes as its file is edited
        revision = hashlib.sha256(Path(inspect.getfile(kind)).read_bytes()).hexdigest()
    described = [kind.__qualname__, revision, settings, target.fingerprint, seed]
    return json.dumps(described, sort_keys=True, default=repr)


@contextmanager
def _lock(path: Path) -> Iterator[None]:
    """The system frees the lock when its holder dies, so none goes stale."""
    lock = FileLock(path.with_suffix(".lock"))
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        say("Waiting for another worker, which is computing the same attack.")
        held = lock.acquire()
    with held:
        yield


def _load(path: Path, key: str) -> Tensor | None:
    """None if the entry is absent or damaged; the archive's checksums tell."""
    try:
        with path.open("rb") as file, np.load(file) as entry:
            whole = entry["format"] == FORMAT and entry["key"] == key
            return torch.from_numpy(entry["pairs"]) if whole else None
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
        return None


def _save(path: Path, key: str, pairs: Tensor) -> None:
    with write_atomically(path) as file:
        np.savez(file, format=FORMAT, key=key, pairs=pairs.numpy())
