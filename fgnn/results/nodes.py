"""The results for single nodes. A run stores each column as a curve, with a point for a target."""

from typing import TYPE_CHECKING

from fgnn.results.runs import Run

if TYPE_CHECKING:
    import pandas as pd

PREFIX = "target_"
MARGINS = ("clean_margin", "margin")
COLUMNS = ("node", "label", "degree", "clean_prediction", "prediction", *MARGINS, "budget", "spent")


def as_curves(columns: dict[str, list[float]]) -> dict[str, list[float]]:
    """The curves that store these `columns`. Four digits of a margin keep an export small."""
    return {
        PREFIX + name: [float(f"{x:.4g}") for x in values] if name in MARGINS else values
        for name, values in columns.items()
    }


def has_nodes(run: Run) -> bool:
    return bool(run.curve(f"{PREFIX}node"))


def nodes_of(run: Run) -> "pd.DataFrame":
    """A row for each of the run's targets, with the `COLUMNS`. Empty if it stored none.

    A smoothed model under evasion also has `certified`. A graph whose file names its nodes also has
    `node_id`.
    """
    import pandas as pd  # only here, as a run stores its curves without it

    frame = pd.DataFrame({name: run.curve(PREFIX + name) for name in COLUMNS})
    if certified := run.curve(f"{PREFIX}certified"):
        frame["certified"] = list(map(bool, certified))
    frame = frame.astype({name: float if name in MARGINS else int for name in COLUMNS})
    if ids := run.record.get("perturbation", {}).get("target_ids"):
        frame.insert(1, "node_id", [ids[str(node)] for node in frame.node])
    return frame
