"""Any PyG dataset: one graph with node labels, or graphs with a label each."""

import difflib
import hashlib
import inspect
import json
import pkgutil
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock
from torch_geometric import datasets

from fgnn.data.collection import joined, listed
from fgnn.data.dataset import Dataset
from fgnn.data.files.archives import graph_attributes
from fgnn.data.files.arrays import from_arrays
from fgnn.data.files.assemble import assemble
from fgnn.data.files.raw import Options
from fgnn.data.splits import split_graphs
from fgnn.errors import DataError, SettingError
from fgnn.foreign import seeded
from fgnn.storage import cache_folder, is_intact

# PyG's classes whose graphs are made up.
GENERATED = {
    *("BAShapes", "ExplainerDataset", "FakeDataset", "InfectionDataset"),
    *("MixHopSyntheticDataset", "StochasticBlockModelDataset"),
}


def load(
    source: str,
    root: str | None = None,
    *,
    split_seed: int | None = None,
    split_index: int | None = None,
    weights: str | None = None,
    largest_component: bool = False,
    scale: str | None = None,
    unlabelled: object = None,
    directed: bool = False,
    **arguments: Any,
) -> Dataset:
    """Build the PyG dataset, and if it is one graph, tidy that as `dataset=files` does.

    Args:
        source: A class of `torch_geometric.datasets` or a dotted path. A slash adds its `name`
            argument, which as a key would be the run's own: `Planetoid/Cora`.
        root: Where the class keeps its files. By default PyG's own classes get a folder in the
            cache, and a user's starts afresh each time.
        **arguments: The class's own. The other arguments are those of `fgnn.data.files.load`.
    """
    options = Options(
        split_seed, split_index, weights, largest_component, scale, unlabelled, directed
    )
    path, _, name = str(source).partition("/")
    kind = _find_class(path)
    arguments |= {"name": name} if name else {}
    # A class that draws its graph or its split must give every worker the same one.
    with _folder(kind, root, arguments) as folder, seeded(0):
        if _takes_root(kind):
            arguments["root"] = str(folder)
        elif root is not None:
            raise SettingError(f"dataset.root would be ignored: {path} keeps no files.")
        graphs = _graphs(kind, str(source), arguments)
    generated = any(base.__name__ in GENERATED for base in inspect.getmro(kind))
    if len(graphs) > 1:
        return _of_graphs(graphs, str(source), options, generated)
    return assemble(from_arrays(graph_attributes(graphs[0], source), source), options, generated)


def _of_graphs(graphs: list[Any], source: str, options: Options, generated: bool) -> Dataset:
    """They stay as they are, and are split 80/10/10 within each class."""
    for key, value in vars(options).items():
        if key != "split_seed" and value is not None and value is not False:
            raise SettingError(f"dataset.{key} would be ignored: {source} is a set of graphs.")
    labels = listed(graphs).labels
    return Dataset(joined(graphs), labels, split_graphs(labels, options.split_seed or 0), generated)


def _find_class(path: str) -> type:
    try:
        kind = pkgutil.resolve_name(path) if "." in path else getattr(datasets, path)
    except (ImportError, AttributeError, ValueError) as error:
        close = difflib.get_close_matches(path, datasets.__all__, n=1)
        raise SettingError(
            f"dataset.source={path} cannot be imported: {error}. "
            + (f"Did you mean {close[0]}?" if close else "Give a class, such as Planetoid/Cora.")
        ) from error
    if not isinstance(kind, type):
        raise SettingError(f"dataset.source={path} is no class. Give one, such as Planetoid/Cora.")
    return kind


def _takes_root(kind: type) -> bool:
    return "root" in inspect.signature(kind).parameters


def _graphs(kind: type, source: str, arguments: dict[str, Any]) -> list[Any]:
    try:
        inspect.signature(kind).bind(**arguments)
    except TypeError as error:
        raise SettingError(
            f"dataset.source={source}: {error}. A name follows a slash, as in Planetoid/Cora, and "
            "+dataset.KEY=VALUE gives any other argument."
        ) from error
    try:
        graphs = kind(**arguments)
        return [graphs[number] for number in range(max(1, len(graphs)))]
    except Exception as error:  # of the network, of its files, or an assertion on its arguments
        files = f", the network, and its files in {arguments['root']}" * ("root" in arguments)
        raise DataError(
            f"PyG cannot load {source}: {type(error).__name__}: {error}. "
            f"Check its name and arguments{files}."
        ) from error


@contextmanager
def _folder(kind: type, root: str | None, arguments: dict[str, Any]) -> Iterator[Path]:
    """One worker at a time, since PyG takes any file that exists for a whole one.

    For the same reason a folder in the cache is emptied unless its filling came to an end, and a
    damaged file that PyG has processed is deleted, so that it is made again.
    """
    own = None if root is None else Path(str(root)).expanduser().resolve()
    made_from = [kind.__name__, arguments, version("torch-geometric")]
    described = json.dumps(str(own) if own else made_from, sort_keys=True, default=repr)
    cached = cache_folder() / "pyg" / hashlib.sha256(described.encode()).hexdigest()[:16]
    # No key can tell which files a user's class reads, so nothing that it has made is kept.
    is_kept = getattr(datasets, kind.__name__, None) is kind and _takes_root(kind)
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(cached.with_suffix(".lock")))
        except OSError:  # the cache is optional
            is_kept = False
        if own or not is_kept:
            yield own or Path(held.enter_context(tempfile.TemporaryDirectory()))
            return
        whole = cached.with_suffix(".whole")
        if not whole.exists():
            shutil.rmtree(cached, ignore_errors=True)
        for processed in cached.glob("**/processed*/*.pt"):
            if not is_intact(processed):
                processed.unlink()
        yield cached
        whole.touch()
