"""Sets of graphs in the layout of TUDataset (Morris et al., 2020, arXiv 2007.08663)."""

import io
import zipfile
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from fgnn.data import sources
from fgnn.data.dataset import Dataset
from fgnn.data.splits import split_graphs
from fgnn.errors import TASKS, DataError, check_choice
from fgnn.graph import Graphs

NEEDED = ("A", "graph_indicator", "graph_labels")
OPTIONAL = ("node_labels", "node_attributes", "edge_labels", "edge_attributes")


def load(source: str, split_seed: int = 0) -> Dataset:
    """`mutag`, `mutagenicity`, `nci1` or `proteins`, with the labels of its nodes and bonds.

    As in Errica et al. (2020), PROTEINS comes without its nodes' further attribute.
    """
    check_choice("source", source, sources.TU)
    return read(str(sources.fetch(sources.TU[source])), split_seed, attributes=False)


def read(
    path: str, split_seed: int = 0, attributes: bool = True, directed: bool = False
) -> Dataset:
    """The graphs of a folder or a zip file, split 80/10/10 within each class.

    Each file has a line for each edge, node or graph, with commas between its numbers. Nodes and
    graphs count from 1. Labels may be any numbers or words, and are numbered in sorted order.

        NAME_A.txt                  the two nodes of each edge
        NAME_graph_indicator.txt    the graph of each node
        NAME_graph_labels.txt       the class of each graph
        NAME_node_labels.txt, NAME_edge_labels.txt            optional, and made one-hot
        NAME_node_attributes.txt, NAME_edge_attributes.txt    optional, and put before the labels

    Args:
        path: The folder or the zip file. The files may lie in a folder within it.
        split_seed: Of the split.
        attributes: Whether the files of attributes are read.
        directed: Whether an edge that is listed in one direction stays so.
    """
    check_choice("attributes", attributes, (True, False))
    check_choice("directed", directed, (True, False))
    files = _Files(Path(str(path)).expanduser(), attributes)
    labels = files.categories("graph_labels", "graph")
    if labels.shape[1] != 1:
        raise DataError(f"{files.name('graph_labels')} has several columns. Give one class a line.")
    batch = files.ids("graph_indicator", 1, len(labels), "graph")[:, 0]
    edge_index = files.ids("A", 2, len(batch), "node").T
    if (crossing := (batch[edge_index[0]] != batch[edge_index[1]]).nonzero()).numel():
        raise DataError(
            f"Line {int(crossing[0]) + 1} of {files.name('A')} joins nodes of two graphs. Number "
            "the nodes through all graphs, from 1."
        )
    x, edge_attr = files.features("node", len(batch)), files.features("edge", edge_index.shape[1])
    if not directed:
        edge_index, lines = _in_both_directions(edge_index, len(batch))
        edge_attr = None if edge_attr is None else edge_attr[lines]
    order = batch.argsort(stable=True)  # the nodes of one graph need not be listed together
    graphs = Graphs.join(
        batch.bincount(minlength=len(labels)),
        order.argsort()[edge_index],
        {} if x is None else {"x": x[order]},
        {} if edge_attr is None else {"edge_attr": edge_attr},
    )
    graphs = replace(graphs, directed=bool(graphs.is_one_way().any()))
    return Dataset(graphs, labels[:, 0], split_graphs(labels[:, 0], split_seed))


def _in_both_directions(edge_index: Tensor, nodes: int) -> tuple[Tensor, Tensor]:
    """Each edge once in each direction, and for each the line that it comes from."""
    both = torch.cat([edge_index, edge_index.flip(0)], 1)
    firsts = torch.from_numpy(np.unique((both[0] * nodes + both[1]).numpy(), return_index=True)[1])
    return both[:, firsts], firsts % max(1, edge_index.shape[1])


class _Files:
    """The files of one set, by the ends of their names, such as `graph_labels`."""

    def __init__(self, path: Path, attributes: bool) -> None:
        if not (path.is_dir() or zipfile.is_zipfile(path)):
            raise DataError(f"{path} is neither a folder nor a zip file. Give one with NAME_A.txt.")
        contents = _contents(path)
        stems = sorted(x.removesuffix("A.txt") for x in contents if x.endswith("_A.txt"))
        if len(stems) != 1:
            found = ", ".join(f"{x}A.txt" for x in stems) or "none"
            raise DataError(
                f"{path} must hold one file NAME_A.txt with the edges, and has {found}."
            )
        self.stem = stems[0]
        wanted = [x for x in NEEDED + OPTIONAL if attributes or not x.endswith("attributes")]
        self.contents = {x: contents[y] for x in wanted if (y := f"{self.stem}{x}.txt") in contents}
        if missing := [x for x in NEEDED if x not in self.contents]:
            raise DataError(f"{path} lacks {self.name(missing[0])}. Put it beside the edges' file.")

    def name(self, part: str) -> str:
        return PurePosixPath(f"{self.stem}{part}.txt").name

    def table(self, part: str, unit: str) -> pd.DataFrame:
        """A row for each line, which is that of a `unit`. None may have a gap."""
        try:
            text = self.contents[part].decode("utf-8-sig").rstrip().replace("−", "-")
            options: dict[str, Any] = {"skipinitialspace": True, "skip_blank_lines": False}
            # Na is a kind of atom, and None may be a class.
            options |= {"keep_default_na": False, "na_values": ["", "nan", "NaN"]}
            table = pd.read_csv(io.StringIO(text), header=None, low_memory=False, **options)
        except ValueError as error:
            raise DataError(
                f"{self.name(part)} cannot be read: {str(error).strip()}. Save it as UTF-8, with a "
                f"line for each {unit} and commas between its numbers."
            ) from error
        if (gaps := table.index[table.isna().any(axis=1)]).size:
            raise DataError(
                f"{self.name(part)} lacks a value for {unit} {gaps[0] + 1}. Fill it in."
            )
        return table

    def numbers(self, part: str, unit: str) -> Tensor:
        """[lines, columns], in double precision."""
        table = self.table(part, unit)
        values = table.apply(pd.to_numeric, errors="coerce").to_numpy(float)
        if (wrong := np.argwhere(~np.isfinite(values))).size:
            line, column = wrong[0]
            raise DataError(
                f"Line {line + 1} of {self.name(part)} has {str(table.iat[line, column])!r}. Give "
                "finite numbers with commas between them, and no header."
            )
        return torch.tensor(values)

    def ids(self, part: str, columns: int, count: int, kind: str) -> Tensor:
        """[lines, columns], from 0, of which each is one of so many of a `kind`."""
        ids = self.numbers(part, "edge" if part == "A" else "node")
        if ids.shape[1] != columns:
            raise DataError(f"{self.name(part)} has {ids.shape[1]} columns. Give {columns}.")
        if (wrong := ((ids < 1) | (ids > count) | (ids != ids.round())).nonzero()).numel():
            line, column = wrong[0].tolist()
            listing = self.name("graph_labels" if kind == "graph" else "graph_indicator")
            raise DataError(
                f"Line {line + 1} of {self.name(part)} names {kind} {ids[line, column]:.10g}, and "
                f"{listing} has lines for the {kind}s 1 to {count}. Count from 1, and give each "
                f"{kind} its line."
            )
        return ids.long() - 1

    def categories(self, part: str, unit: str) -> Tensor:
        """[lines, columns]: each column's values, numbered from 0 in sorted order."""
        table = self.table(part, unit)
        table = table.map(lambda x: x.strip() if isinstance(x, str) else x)
        numbers = table.apply(pd.to_numeric, errors="coerce")
        if numbers.iloc[0].isna().any() and len(table) > 1 and numbers[1:].notna().all(axis=None):
            raise DataError(f"{self.name(part)} begins with a header. Delete that line.")
        if (numbers % 1 > 0).any(axis=None):
            raise DataError(
                f"{self.name(part)} has fractions. Give whole numbers or words. {TASKS}"
            )
        return torch.tensor(table.apply(lambda x: pd.factorize(x, sort=True)[0]).to_numpy())

    def features(self, unit: str, count: int) -> Tensor | None:
        """[count, features] of the nodes or the edges, if they have any."""
        parts = {}
        if (part := f"{unit}_attributes") in self.contents:
            parts[part] = self.numbers(part, unit)
        if (part := f"{unit}_labels") in self.contents:
            parts[part] = torch.cat([one_hot(x) for x in self.categories(part, unit).T], 1)
        for part, rows in parts.items():
            if len(rows) != count:
                raise DataError(
                    f"{self.name(part)} has {len(rows):,} lines for {count:,} {unit}s. Give one "
                    "for each, and no header."
                )
        return torch.cat([x.float() for x in parts.values()], 1) if parts else None


def _contents(path: Path) -> dict[str, bytes]:
    """The text files in a folder or a zip file, by their paths within it. None is hidden."""

    def is_wanted(name: str) -> bool:
        return name.endswith(".txt") and not any(x[0] == "." for x in PurePosixPath(name).parts)

    try:
        if path.is_dir():
            names = (x.relative_to(path).as_posix() for x in path.rglob("*_*.txt"))
            return {name: (path / name).read_bytes() for name in names if is_wanted(name)}
        with zipfile.ZipFile(path) as archive:
            return {name: archive.read(name) for name in archive.namelist() if is_wanted(name)}
    except (OSError, zipfile.BadZipFile) as error:
        raise DataError(f"{path} cannot be read: {error}. Give a whole copy.") from error
