"""Unordered node pairs [2, pairs]: their keys, their differences, and uniform draws of them."""

import numpy as np
import torch
from torch import Tensor


class TooFewPairsError(ValueError):
    """More distinct pairs were asked for than exist."""


def draw_pairs(labels: np.ndarray, count: int, inside: bool, rng: np.random.Generator) -> Tensor:
    """Draw distinct unordered pairs of nodes [2, count], in random order.

    Args:
        labels: [nodes]. A node with a negative label is in no class, and so in no pair.
        count: How many pairs to draw.
        inside: Whether the two nodes are of the same class, or of different ones.
        rng: The source of randomness.

    Raises:
        TooFewPairsError: If fewer than `count` such pairs exist.
    """
    labelled = np.flatnonzero(labels >= 0)
    labels = labels[labelled]
    by_class, ends = np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()
    # In class order, position p pairs with the later positions first[p] to last[p] − 1.
    class_end = ends[labels[by_class]]
    first = np.arange(1, len(labels) + 1) if inside else class_end
    last = class_end if inside else np.full_like(class_end, len(labels))
    offsets = np.concatenate([[0], (last - first).cumsum()])
    if count > offsets[-1]:
        raise TooFewPairsError(f"Only {offsets[-1]:,} such pairs exist.")
    drawn = rng.choice(offsets[-1], count, replace=False)
    position = np.searchsorted(offsets, drawn, side="right") - 1
    partner = first[position] + drawn - offsets[position]
    return torch.from_numpy(labelled[by_class[np.stack([position, partner])]])


def no_pairs() -> Tensor:
    return torch.empty(2, 0, dtype=torch.long)


def pair_keys(pairs: Tensor, nodes: int) -> Tensor:
    """One integer for each unordered pair."""
    return torch.minimum(pairs[0], pairs[1]).long() * nodes + torch.maximum(pairs[0], pairs[1])


def symmetric_difference(first: Tensor, second: Tensor, nodes: int) -> Tensor:
    """The unordered pairs that are in exactly one of two sets."""
    keys, counts = pair_keys(torch.cat([first, second], dim=1), nodes).unique(return_counts=True)
    keys = keys[counts == 1]
    return torch.stack([keys // nodes, keys % nodes])
