"""A run's model and attacked graph, as files beside its result."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from fgnn import seeds
from fgnn.data.dataset import UNLABELLED, Dataset
from fgnn.data.matrices import CSR_PARTS, stored_matrix, to_scipy
from fgnn.data.splits import PARTS
from fgnn.defenses import Defense
from fgnn.errors import DataError, SettingError
from fgnn.experiment import parts
from fgnn.experiment.job import Job
from fgnn.graph import Graph
from fgnn.models import GraphModel
from fgnn.results import store
from fgnn.results.settings import Config, is_users
from fgnn.storage import write_atomically

FORMAT = 1


def save_wanted(job: Job, model: nn.Module, graph: Graph) -> None:
    """Before the result is written, so that a finished run has its files, and no older ones."""
    config, folder = job.config, store.result_path(job.config, job.id).parent
    if config["save"]["model"] or (folder / store.SAVED["model"]).exists():
        save_model(folder, model, config, job.dataset)
    if config["save"]["graph"] or (folder / store.SAVED["graph"]).exists():
        save_graph(folder, graph, job.dataset)


def save_model(folder: Path, model: nn.Module, config: Config, dataset: Dataset) -> None:
    content = {
        "format": FORMAT,
        "config": {section: config[section] for section in ("model", "solver", "defense", "seed")},
        "channels": (dataset.graph.num_features, dataset.num_classes),
        "state": {key: x.cpu() for key, x in model.state_dict().items()},
    }
    with write_atomically(folder / store.SAVED["model"]) as file:
        torch.save(content, file)


def save_graph(folder: Path, graph: Graph, dataset: Dataset) -> None:
    """In DeepRobust's layout. Injected nodes come last, without a label."""
    injected = graph.num_nodes - dataset.graph.num_nodes
    arrays: dict[str, Any] = {"format": FORMAT}
    arrays["labels"] = np.append(dataset.labels.numpy(), np.full(injected, UNLABELLED))
    arrays |= {f"idx_{part}": getattr(dataset.split, part).numpy() for part in PARTS}
    for name, matrix in (("adj", to_scipy(graph.adjacency)), ("attr", to_scipy(graph.x))):
        arrays |= {f"{name}_{key}": getattr(matrix, key) for key in CSR_PARTS}
    with write_atomically(folder / store.SAVED["graph"]) as file:
        np.savez_compressed(file, **arrays)


def load_model(run: str | Path, kind: type[nn.Module] | None = None) -> nn.Module:
    """The trained model of a run with `save.model=true`, on the CPU and in evaluation mode.

    Args:
        run: The run's folder, or a file in it.
        kind: The class of a model that is not fgnn's own. No file may choose what code runs.
    """
    path = _find(run, "model")
    try:
        content = torch.load(path, weights_only=True)
        config, version = content["config"], content["format"]
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, TypeError, OSError) as error:
        raise _damaged(path, "model") from error
    _check_version(path, version)
    if kind is None and (kind := _own_class("model", config, GraphModel)) is None:
        raise SettingError(
            f"{path} holds a {config['model']['_target_']}, which is not fgnn's. "
            "Import that class, and pass it: load_model(run, kind=…)."
        )
    given = parts.model_inputs(config, *content["channels"])
    with torch.random.fork_rng(devices=[]):  # for whatever it draws and does not store
        torch.default_generator.manual_seed(seeds.derive("victim", config["seed"]))
        model = kind(**given, **parts.arguments_of(config["model"]))
    if defense := _own_class("defense", config, Defense):
        settings = parts.arguments_of(parts.without_unused("defense", config["defense"]))
        model = defense(**settings).wrap(model)
    try:
        model.load_state_dict(content["state"])
    except RuntimeError as error:
        raise DataError(
            f"{path} does not fit {kind.__name__}: pass its own class. {error}"
        ) from error
    return model.eval()


def load_graph(run: str | Path) -> Any:
    """The attacked graph of a run with `save.graph=true`, as PyG's `Data`.

    It has `x`, `edge_index`, `edge_weight`, `y`, `train_mask`, `val_mask` and `test_mask`.
    """
    from torch_geometric.data import Data

    path = _find(run, "graph")
    try:
        with path.open("rb") as file, np.load(file) as archive:
            arrays = dict(archive)
        _check_version(path, arrays["format"])
        adjacency, x = (stored_matrix(arrays, name) for name in ("adj", "attr"))
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise _damaged(path, "graph") from error
    edges, nodes = adjacency.tocoo(), np.arange(adjacency.shape[0])
    fields = {f"{part}_mask": np.isin(nodes, arrays[f"idx_{part}"]) for part in PARTS}
    fields |= {"x": x.toarray(), "y": arrays["labels"], "edge_weight": edges.data}
    fields["edge_index"] = np.stack([edges.col, edges.row]).astype(np.int64)
    return Data(**{key: torch.from_numpy(value) for key, value in fields.items()})


def _own_class(section: str, config: Config, base: type) -> Any:
    """The part's class, if it is one of fgnn's own below `base`."""
    if "_target_" not in config[section] or is_users(config[section]):
        return None
    kind = parts.target_of(section, config[section])
    return kind if isinstance(kind, type) and issubclass(kind, base) else None


def _find(run: str | Path, what: str) -> Path:
    given = Path(run).expanduser()
    if given.is_file() and given.suffix == Path(store.SAVED[what]).suffix:
        return given
    path = (given.parent if given.is_file() else given) / store.SAVED[what]
    if not path.is_file():
        raise DataError(f"{path} does not exist. Repeat the run with save.{what}=true.")
    return path


def _check_version(path: Path, version: int) -> None:
    if version > FORMAT:
        raise DataError(f"{path} has format {version}: upgrade fgnn to read it.")


def _damaged(path: Path, what: str) -> DataError:
    return DataError(f"{path} is damaged, or is not fgnn's. Repeat its run with save.{what}=true.")
