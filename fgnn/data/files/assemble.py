"""Tidy a graph as read into a `Dataset`: the same rules for every layout."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch

from fgnn.console import say
from fgnn.data.dataset import UNLABELLED, Dataset
from fgnn.data.files.labels import number_classes
from fgnn.data.files.raw import Edges, Options, RawGraph, check_limit, listed
from fgnn.data.matrices import largest_component, to_graph
from fgnn.data.splits import PARTS, Split, stratified_split
from fgnn.errors import DataError, SettingError
from fgnn.limits import require_memory

_DRAW = "set split_seed=0 to draw a split"


def assemble(raw: RawGraph, options: Options, generated: bool = False) -> Dataset:
    """Merge the graph's edges, number its classes and split it. Nodes keep their order.

    Prints the graph's sizes, and what was dropped or merged.

    Args:
        raw: The graph as it was read. Its notes are added to.
        options: How to tidy it.
        generated: Whether the graph is made up, which all output then says.
    """
    check_limit(raw.nodes.file, len(raw.labels), "nodes")
    check_limit(raw.edges.locations.file, raw.edges.ends.shape[1], "edges")
    links, kept = _merge_edges(raw, options.weights, options.directed), np.arange(len(raw.labels))
    if options.largest_component:
        kept = largest_component(links)
        raw.note("nodes outside the largest component", links.shape[0] - len(kept), left_out=True)
        links = links.tocsr()[kept][:, kept].tocoo()
    pairs, weights = torch.from_numpy(np.stack(links.coords)).long(), torch.from_numpy(links.data)
    graph = to_graph(_scaled(_features(raw)[kept], options.scale), pairs, weights, options.directed)
    raw.note("nodes without an edge, kept", int((graph.count_neighbours() == 0).sum()))

    fixed = options.split_seed is None and any(mask.any() for mask in raw.masks.values())
    labels = torch.from_numpy(number_classes(raw, kept, options.unlabelled, to_split=not fixed))
    if fixed:
        split = _stored_split(raw, kept, labels.numpy(), options.split_index)
    elif options.split_index is None:
        split = stratified_split(labels, options.split_seed or 0)
    else:
        raise SettingError(
            f"`split_index` chooses a stored split, but that of {raw.name} is drawn. "
            "Leave out `split_index` or `split_seed`."
        )

    names, ids = tuple(raw.feature_names), _ids(raw, kept)
    dataset = Dataset(
        graph, labels, split, generated, fixed_split=fixed, feature_names=names, node_ids=ids
    )
    summary = f"{raw.name}: {_sizes(dataset)}; left out: {listed(raw.left_out) or 'nothing'}"
    say("\n  ".join([summary, *raw.notes, *(f"warning: {x}" for x in dataset.warnings)]))
    return dataset


def _ids(raw: RawGraph, kept: np.ndarray) -> tuple[str, ...]:
    """What the file calls the `kept` nodes, unless that is each one's number in the dataset."""
    ids = tuple(map(str, raw.labels.index[kept].tolist()))
    return () if ids == tuple(map(str, range(len(kept)))) else ids


def _sizes(dataset: Dataset) -> str:
    """The dataset's sizes in words, but not a drawn split's, as a protocol may draw its own."""
    graph = dataset.graph
    parts = " / ".join(f"{len(nodes):,}" for nodes in vars(dataset.split).values())
    split = f"its own split of {parts}" if dataset.fixed_split else "the split is drawn"
    return (
        f"{graph.num_nodes:,} nodes, {graph.pairs.shape[1]:,} "
        f"{'weighted ' if graph.is_weighted else ''}edges, {graph.num_features:,} features, "
        f"{dataset.num_classes:,} classes; {split}"
    )


def _features(raw: RawGraph) -> sp.csr_array:
    if raw.features is None or raw.features.shape[1] == 0:
        raw.notes.append("no features, so each node gets one of its own (the identity)")
        return sp.eye_array(len(raw.labels), format="csr")
    check_limit(raw.name, raw.features.shape[1], "features")
    x = sp.csr_array(_as_float32(raw.features))
    x.sum_duplicates()
    x.eliminate_zeros()  # or equal features would have different fingerprints
    if not (finite := np.isfinite(x.data)).all():
        at = finite.argmin()
        found = f"feature {x.indices[at]} is {x.data[at]} as a 32-bit number"
        raise raw.nodes.error(x.tocoo().row[at], f"{found}. Give every feature a finite value.")
    return x


def _as_float32(array: Any) -> Any:
    with np.errstate(over="ignore"):  # what is not finite is refused next, with its place
        return array.astype(np.float32)


def _scaled(x: sp.csr_array, scale: str | None) -> sp.csr_array:
    if scale == "rows":
        norms = abs(x).astype(float).sum(1)
        return sp.csr_array(x.multiply(1 / np.where(norms > 0, norms, 1)[:, None]))
    if scale == "columns":
        require_memory(40 * x.shape[0] * x.shape[1], "scale='columns'", "scale='rows'")
        dense = x.toarray().astype(float)
        spread = dense.std(0)
        return sp.csr_array((dense - dense.mean(0)) / np.where(spread > 0, spread, 1))
    return x


def _merge_edges(raw: RawGraph, rule: str | None, directed: bool) -> sp.coo_array:
    """The adjacency, with a row for each source. Of an undirected graph, its upper triangle."""
    n, ends, given = len(raw.labels), raw.edges.ends, _weights(raw.edges, rule)
    loops = ends[0] == ends[1]
    raw.note("self-loops", loops.sum(), left_out=True)
    raw.note("edges of weight 0", (~loops & (given == 0)).sum(), left_out=True)
    kept, locations = np.flatnonzero(~loops & (given != 0)), raw.edges.locations
    if len(kept) == 0:
        raise DataError(f"{locations.file} has no edge between two nodes. Add some.")

    (source, target), given = ends[:, kept], given[kept]
    low, high = (source, target) if directed else np.sort(ends[:, kept], axis=0)
    keys, first, edge = np.unique(low * n + high, return_index=True, return_inverse=True)
    directions = np.count_nonzero(np.bincount(2 * edge + (source < target)))
    raw.note("repeated edges, merged", len(kept) - directions)
    raw.note("edges given one way, made undirected", 0 if directed else 2 * len(keys) - directions)

    weights = given[first]
    differing = np.flatnonzero(~np.isclose(given, weights[edge], rtol=1e-5, atol=0))
    if rule in ("max", "mean", "sum"):
        weights = pd.Series(given, dtype=float).groupby(edge).agg(rule).to_numpy(np.float32)
    elif len(differing) and raw.edges.may_count_links:
        raw.notes.append("link counts in a directed matrix, read as 1 unless `weights` is set")
        weights[:] = 1
    elif len(differing):
        at, earlier = differing[0], first[edge[differing[0]]]
        found = f"{given[at]:g}, but {given[earlier]:g} at {locations.name(kept[earlier])}"
        remedy = (
            "" if directed else "The graph is undirected. "
        ) + "Set `weights` to max, mean, sum or ignore."
        raise locations.error(kept[at], f"the edge weighs {found}. {remedy}")
    return sp.coo_array((weights, np.divmod(keys, n)), shape=(n, n))


def _weights(edges: Edges, rule: str | None) -> np.ndarray:
    stored = np.ones(edges.ends.shape[1]) if edges.weights is None else edges.weights
    given: np.ndarray = _as_float32(stored != 0 if rule == "ignore" else stored)
    odd = ~np.isfinite(given) | (given < 0)
    remedy = "Give finite weights of at least 0, or set weights='ignore'."
    edges.locations.refuse(odd, lambda at: f"the weight is {given[at]:g}. {remedy}")
    return given


def _stored_split(raw: RawGraph, kept: np.ndarray, labels: np.ndarray, index: int | None) -> Split:
    counts, file = {len(mask) for mask in raw.masks.values()}, raw.nodes.file
    if counts - {1, stored := max(counts)}:
        raise DataError(f"{file}: the masks hold different numbers of splits. Give each as many.")
    if index is not None and index >= stored:
        raise SettingError(f"split_index={index}, but {raw.name} has the splits 0 to {stored - 1}.")
    if index is None and stored > 1:
        raw.notes.append(f"the first of {stored} stored splits; set `split_index` for another")
    # A part that is stored once serves every split, as the test nodes of WikiCS do.
    masks = {part: x[(index or 0) % len(x)][kept] for part, x in raw.masks.items()}
    memberships, labelled = np.sum(list(masks.values()), axis=0), labels != UNLABELLED
    if memberships.max() > 1:
        at = int(memberships.argmax())
        both = " and ".join(part for part, mask in masks.items() if mask[at])
        raise raw.nodes.error(kept[at], f"it is in {both}. Keep it in one part, or {_DRAW}.")
    for part in PARTS:
        if part not in masks or not (masks[part] & labelled).any():
            raise DataError(f"{file}: the split has no labelled {part} node. Add some, or {_DRAW}.")
    raw.note("unlabelled nodes, taken out of the split", memberships[~labelled].sum())
    raw.note("labelled nodes in no part of the split", (memberships[labelled] == 0).sum())
    untrained = np.setdiff1d(labels[labelled], labels[masks["train"]])
    raw.note("classes without a training node", len(untrained))
    return Split(*(torch.from_numpy(np.flatnonzero(masks[part] & labelled)) for part in PARTS))
