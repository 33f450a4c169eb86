"""A run's model and attacked graph, as files beside its result."""

import io
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from fgnn import seeds
from fgnn.data.dataset import UNLABELLED, Dataset
from fgnn.data.matrices import CSR_PARTS, stored_matrix, to_scipy
from fgnn.data.splits import PARTS
from fgnn.defenses import Compose, Defense
from fgnn.errors import DataError, SettingError
from fgnn.evaluation.checkpoint import load_weights, read_checkpoint
from fgnn.evaluation.outcome import Outcome
from fgnn.experiment.config import parts
from fgnn.experiment.run.job import Job
from fgnn.foreign import is_foreign, seeded
from fgnn.graph import Graph, Graphs
from fgnn.models import GraphModel
from fgnn.models.adapter import unwrapped
from fgnn.models.pooled import graph_classifier, wants_edge_channels
from fgnn.models.prepared import Preparation, Prepared, Transform, edge_width, input_width, prepared
from fgnn.results import store
from fgnn.results.settings import Config, is_users
from fgnn.storage import is_intact, write_atomically
from fgnn.training.victim import Victim

FORMAT = 1


def save_wanted(folder: Path, job: Job, outcome: Outcome) -> None:
    """Before the result is written, so that a finished run has its files, and no older ones."""
    config, dataset = job.config, job.dataset
    paths = {what: folder / x for what, x in store.SAVED.items()}
    wanted = [what for what, path in paths.items() if config["save"][what] or path.exists()]
    store.set_aside_other_code({"id": job.id} | job.description)
    try:
        if "model" in wanted:
            save_model(folder, outcome.victim, config, dataset)
            wanted.remove("model")
        if "graph" in wanted:
            save_graph(folder, outcome.attacked.graph, dataset)
    except OSError:
        for what in wanted:  # an earlier run's file would pass for this one's
            paths[what].unlink(missing_ok=True)
        raise


def save_model(folder: Path, victim: Victim, config: Config, dataset: Dataset) -> None:
    preparation = next((x.preparation for x in victim.modules() if isinstance(x, Prepared)), None)
    content = {
        "format": FORMAT,
        "config": {section: config[section] for section in ("model", "solver", "defense", "seed")},
        "channels": (input_width(dataset.graph, preparation), dataset.num_classes),
        "fingerprints": dataset.fingerprints,
        "needs_transform": preparation is not None,
        "state": {key: x.cpu() for key, x in unwrapped(victim.model).state_dict().items()},
        "needs_defense": victim.defense is not None and victim.defense.has("transform", "wrap"),
    }
    if isinstance(dataset.graph, Graphs):
        content["edge_channels"] = edge_width(dataset.graph, preparation)
    torch.save(content, packed := io.BytesIO())  # torch would hide the error of a full disk
    with write_atomically(folder / store.SAVED["model"]) as file:
        file.write(packed.getbuffer())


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


def load_model(
    run: str | Path,
    kind: type[nn.Module] | None = None,
    defense: Defense | None = None,
    transform: Transform | None = None,
) -> nn.Module:
    """The trained model of a run with `save.model=true`, on the CPU and in evaluation mode.

    It includes the run's defence and transform, so on the run's graph it gives the run's score.

    Args:
        run: The run's folder, or a file in it.
        kind: The class of a model that is not fgnn's own, or of the layer in `model=f_custom`. No
            file may choose what code runs.
        defense: The run's defence if it is not fgnn's own. Of a stack: the whole, or those members
            that are not fgnn's.
        transform: The one that the run's `model.transform` names.
    """
    path = _find(run, "model")
    try:
        content = read_checkpoint(path)
        config, version = content["config"], content["format"]
    except (DataError, KeyError) as error:
        raise _damaged(path, "model") from error
    _check_version(path, version)
    settings, field = config["model"], None
    if content.get("needs_transform", False) != (transform is not None):
        raise SettingError(
            f"{path} is of a run with model.transform={settings.get('transform') or 'null'}. "
            "Give the same as load_model(run, transform=…)."
        )
    if isinstance(settings.get("field"), dict) and not is_users(settings):
        kind, field = None, kind or _own_class(settings["field"], nn.Module, path)
    kind = kind or _own_class(settings, GraphModel, path)
    given = parts.model_inputs(config, *content["channels"])
    stack = _defense_of(config, defense, content.get("needs_defense", True), path)
    given |= parts.arguments_of(parts.model_settings(settings, kind, field))
    has_graphs, build = "edge_channels" in content, partial(kind, **given)
    if has_graphs and wants_edge_channels(build):
        build = partial(build, edge_channels=content["edge_channels"])
    with seeded(seeds.derive("victim", config["seed"])):  # for what it draws and does not store
        classes = given["out_channels"]
        model = (
            graph_classifier(lambda x: build(out_channels=x), classes) if has_graphs else build()
        )
        model = stack.wrap(prepared(model, Preparation(transform) if transform else None))
    load_weights(model, content["state"], path)
    if stack.has("transform"):
        model = Victim(model, stack, seed=config["seed"], classifies_graphs=has_graphs)
    return model.eval()


def load_graph(run: str | Path) -> Any:
    """The attacked graph of a run with `save.graph=true`, as PyG's `Data`.

    It has `x`, `edge_index`, `edge_weight`, `y`, `train_mask`, `val_mask` and `test_mask`.
    """
    from torch_geometric.data import Data

    path = _find(run, "graph")
    if not is_intact(path):
        raise _damaged(path, "graph")
    try:
        with path.open("rb") as file, np.load(file) as archive:
            arrays = dict(archive)
        _check_version(path, arrays["format"])
        adjacency, x = (stored_matrix(arrays, name) for name in ("adj", "attr"))
    except (ValueError, KeyError, EOFError) as error:
        raise _damaged(path, "graph") from error
    edges, nodes = adjacency.tocoo(), np.arange(adjacency.shape[0])
    fields = {f"{part}_mask": np.isin(nodes, arrays[f"idx_{part}"]) for part in PARTS}
    fields |= {"x": x.toarray(), "y": arrays["labels"], "edge_weight": edges.data}
    fields["edge_index"] = np.stack([edges.col, edges.row]).astype(np.int64)
    return Data(**{key: torch.from_numpy(value) for key, value in fields.items()})


def _defense_of(config: Config, given: Defense | None, is_needed: bool, path: Path) -> Compose:
    """The run's whole defence: fgnn's members from their settings, and the user's as `given`.

    One that acts in training alone is not `is_needed`, and may be left out.
    """
    named = {key: x for key, x in parts.defense_parts(config).items() if "_target_" in x}
    members = [] if given is None else Compose([given]).defenses
    if members and len(members) >= len(named):
        return Compose(members)
    users = [x["_target_"] for x in named.values() if is_users(x)]
    if len(members) != len(users) and (members or is_needed):
        raise SettingError(
            f"{path} is of a run with the defence {config['defense']['name']}, without which the "
            f"model answers differently. Build {' and '.join(users) or 'all of it'} as that run "
            "did, and pass it: load_model(run, defense=…)."
        )
    stack = []
    for key, part in named.items():
        if not is_users(part):
            settings = parts.arguments_of(parts.without_unused(key, part))
            stack.append(_own_class(part, Defense, path)(**settings))
        elif members:
            stack.append(members.pop(0))
    return Compose(stack)


def _own_class(part: Config, base: type, path: Path) -> Any:
    """The class that `part` of the file `path` names, which must be fgnn's own and below `base`."""
    kind = None if is_users(part) else parts.target_of("model", part)
    if not (isinstance(kind, type) and issubclass(kind, base)) or is_foreign(kind):
        raise SettingError(
            f"{path} holds a {part['_target_']}, which is not fgnn's. "
            "Import that class, and pass it: load_model(run, kind=…)."
        )
    return kind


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
