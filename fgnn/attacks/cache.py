"""Computed attacks, kept by content and shared by every model, seed and worker."""

import time
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fgnn import reads
from fgnn.attacks.base import Attack, call_checked, sandbox
from fgnn.attacks.modification.flips import GreedyAttack
from fgnn.attacks.target import Target
from fgnn.cache import Arrays, Entry
from fgnn.console import progress
from fgnn.foreign import digest, is_foreign
from fgnn.graph.pairs import no_pairs
from fgnn.threats.edges import Flips, apply_flips

SECONDS_BETWEEN_SAVES = 5


def cached_perturbation(attack: Attack, target: Target, seed: int) -> Any:
    """What `attack` finds for `target` with that `seed`: published, from the cache, or anew."""
    if (stored := attack.stored(target)) is not None:
        return stored
    if not (threat := attack.threat_model(target)).is_cached:
        return call_checked(attack, target, seed)
    entry = cache_entry(attack, target, seed)
    if isinstance(attack, GreedyAttack):
        if (pairs := _stored_pairs(entry)).shape[1] < threat.budget:
            with entry.lock(), sandbox(attack, target, seed) as arguments:
                pairs = _extend(attack, *arguments, entry)
        return Flips(pairs[:, : attack.budget(target.graph)])

    def compute() -> Arrays:
        perturbation = call_checked(attack, target, seed)
        threat.apply(target.graph, perturbation)  # what it refuses is not kept
        return threat.to_arrays(perturbation)

    return threat.from_arrays(entry.get(compute))


def cache_entry(attack: Attack, target: Target, seed: int, *part: str) -> Entry:
    """Where the outcome of `attack` on `target` with that `seed`, or a `part` of it, is kept."""
    kind, state = type(attack), object.__getstate__(attack)
    in_dict, in_slots = state if isinstance(state, tuple) else (state, None)
    settings = {
        key: float(x) if type(x) is int else x  # a rate of 1 and one of 1.0 are the same
        for key, x in ((in_dict or {}) | (in_slots or {})).items()
        if key not in attack.cache_ignore
    }
    # A user's setting may be an array or a function, whose repr does not tell it from another.
    described = digest([kind, settings]) if is_foreign(kind) else settings
    is_unknown = described is None or (target.victim is not None and target.victim_key is None)
    if is_unknown or (attack.caches_parts and not part):
        return Entry("attacks", None)
    inputs = target.fingerprint, reads.files_digest(reads.opened)
    return Entry("attacks", [kind.__qualname__, described, *inputs, seed, *part])


def _extend(attack: GreedyAttack, target: Target, rng: np.random.Generator, entry: Entry) -> Tensor:
    """Go on from the stored flips, and save on the way, so that an interruption loses little."""
    pairs = _stored_pairs(entry)
    budget, before, saved_at = attack.budget(target.graph), pairs.shape[1], time.monotonic()
    if before >= budget:  # another worker was first
        return pairs

    def save() -> None:
        apply_flips(target.graph, Flips(pairs), pairs.shape[1])  # what it refuses is not kept
        entry.save({"pairs": pairs.cpu().numpy()})

    steps = attack.extend(target, rng, pairs)
    try:
        with progress(type(attack).__name__, budget - before) as advance:
            for pairs in steps:
                advance(pairs.shape[1] - before, f"flip {pairs.shape[1]} of {budget}")
                if pairs.shape[1] >= budget:
                    break
                if time.monotonic() - saved_at > SECONDS_BETWEEN_SAVES:
                    save()
                    saved_at = time.monotonic()
    finally:
        if pairs.shape[1] > before:
            save()
    return pairs


def _stored_pairs(entry: Entry) -> Tensor:
    arrays = entry.load()
    return no_pairs() if arrays is None else torch.from_numpy(arrays["pairs"])
