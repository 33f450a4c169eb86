"""Computed attacks, kept by content and shared by every model, seed and worker."""

import json
import time

import numpy as np
import torch
from torch import Tensor

from fgnn.attacks.base import cache_entry, call_checked, sandbox
from fgnn.attacks.modification.flips import FlipAttack, Flips, GreedyAttack, apply_flips, no_pairs
from fgnn.attacks.target import Target
from fgnn.attacks.targeted.budget import TargetedFlips
from fgnn.cache import Arrays, Entry
from fgnn.console import progress

SECONDS_BETWEEN_SAVES = 5


def cached_flips(attack: FlipAttack, target: Target, seed: int) -> Flips:
    """The attack's flips: published, from the cache, or computed now."""
    if stored := attack.stored(target):
        return stored
    budget = attack.budget(target.graph)
    entry = cache_entry(attack, target, seed)
    if isinstance(attack, GreedyAttack):
        if (pairs := _stored_pairs(entry)).shape[1] < budget:
            with entry.lock(), sandbox(attack, target, seed) as arguments:
                pairs = _extend(attack, *arguments, entry)
        return Flips(pairs[:, :budget])

    def compute() -> Arrays:
        flips = call_checked(attack, target, seed)
        if target.target_nodes is None:  # what the check refuses is not kept
            apply_flips(target.graph, flips, budget)
        else:
            TargetedFlips(target.graph, target.target_nodes, flips.pairs.cpu())
        return {"pairs": flips.pairs.cpu().numpy(), "notes": json.dumps(flips.notes).encode()}

    arrays = entry.get(compute)
    notes = json.loads(bytes(arrays.get("notes", b"{}")))
    return Flips(torch.from_numpy(arrays["pairs"]), notes=notes)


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
