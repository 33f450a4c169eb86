"""One row for each run, for pandas."""

from typing import Any

import pandas as pd

from fgnn.experiment.settings import result_settings
from fgnn.experiment.store import Result

# The first columns, by the setting that each holds. Other settings keep their dotted keys.
COLUMNS = {
    "dataset.name": "dataset",
    "protocol.name": "protocol",
    "model.name": "model",
    "solver.beta": "beta",
    "solver.T": "T",
    "solver.step_size": "step_size",
    "attack.name": "attack",
    "attack.rate": "rate",
    "defense.name": "defense",
    "seed": "seed",
    "attack.seed": "attack_seed",
    "dataset.split_seed": "split_seed",
}


def runs_csv(results: list[Result]) -> str:
    first = [*COLUMNS.values(), "status", "test_acc", "clean_test_acc", "val_acc"]
    frame = pd.DataFrame([_row(result) for result in results], dtype=object)
    frame = frame.reindex(columns=[*first, *sorted(frame.columns.difference(first))])
    frame = frame.sort_values(["dataset", "protocol", "model", "attack", "rate", "seed"])
    frame = frame.rename(columns=_as_text).map(_as_text)
    return str(frame.to_csv(index=False, lineterminator="\n"))


def _row(result: Result) -> dict[str, Any]:
    origin = result["provenance"]
    return (
        {COLUMNS.get(key, key): value for key, value in result_settings(result["config"]).items()}
        | dict(result["metrics"])
        | {key: result.get(key) for key in ("id", "status", "error")}
        | {key: origin.get(key) for key in ("generated", "commit", "device", "kernels", "threads")}
        | {f"{key}_fingerprint": value for key, value in origin["fingerprints"].items()}
        | {f"perturbation.{key}": value for key, value in result["perturbation"].items()}
    )


def _as_text(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
