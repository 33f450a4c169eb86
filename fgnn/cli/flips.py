"""`fgnn flips`: keep the flips of finished runs, so that other models can meet them."""

import argparse
from pathlib import Path

from fgnn.console import say
from fgnn.errors import DataError


def add_arguments(flips: argparse.ArgumentParser) -> None:
    flips.add_argument("folder", type=Path, help="the output_dir of runs with save.graph=true")
    flips.add_argument("--out", type=Path, required=True, help="the .npz file to add them to")
    flips.add_argument("--rate", type=float, action="append", help="only this; may be repeated")
    flips.set_defaults(command=_store)


def _store(options: argparse.Namespace) -> None:
    import numpy as np
    from torch import Tensor

    from fgnn.analysis.leaderboard import entry_names
    from fgnn.attacks.modification.transfer import Key, add_flips, setting_of
    from fgnn.data.matrices import stored_matrix, undirected_pairs
    from fgnn.experiment.config.parts import build_dataset, with_todays_protocol
    from fgnn.graph.pairs import symmetric_difference
    from fgnn.results import store
    from fgnn.results.runs import Run

    graphs = sorted(options.folder.rglob(store.SAVED["graph"]))
    runs = {Run(store.read_result(x.with_name(store.RESULT_NAME))): x for x in graphs}
    usable = [
        run
        for run in runs
        if run.threat["kind"] == "edges"
        and run.record["perturbation"].get("spent")
        and run.settings["attack.name"] != "transfer"
        and not run.is_poisoned
        and run.budget in (options.rate or [run.budget])
    ]
    if not usable:
        raise DataError(
            f"No run under {options.folder} has saved a graph with flips made for evasion. "
            "Repeat the runs with save.graph=true."
        )
    found: dict[Key, tuple[float, Tensor]] = {}
    for run, source in entry_names(usable).items():
        dataset = build_dataset(with_todays_protocol(run.record["config"]))
        if dataset.fingerprints != run.record["provenance"]["fingerprints"]:
            raise DataError(f"The data has changed since {runs[run]} was saved. Repeat that run.")
        dataset.graph.require_undirected("fgnn flips", "Leave this run out")
        with np.load(runs[run]) as arrays:
            attacked = undirected_pairs(stored_matrix(arrays, "adj"))
        source += _unusual(run.settings)
        setting = setting_of(dataset.graph, dataset.split.test)
        pairs = symmetric_difference(dataset.graph.pairs, attacked, dataset.graph.num_nodes)
        key = setting, run.record["perturbation"]["budget"], source
        # Of runs that differ in nothing that the key has, the most harmful counts.
        accuracy = run.value("test") or 0.0
        if key not in found or accuracy < found[key][0]:
            found[key] = accuracy, pairs
    add_flips(options.out, ((key, pairs) for key, (_, pairs) in found.items()))
    say(f"{len(found):,} sets of flips added to {options.out}")


def _unusual(settings: dict[str, object]) -> str:
    """What tells these flips from those of the ensemble on the model of seed 0."""
    usual = {"attack.name": "worst_case", "seed": 0}
    return "".join(f", {x}={settings[x]}" for x in usual if settings[x] != usual[x])
