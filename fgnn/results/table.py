"""Results as one DataFrame, with a row for each run."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from fgnn.results.collect import collect
from fgnn.results.nodes import nodes_of
from fgnn.results.read_csv import TEXT
from fgnn.results.runs import Run
from fgnn.results.store import Manifest, Result
from fgnn.results.write_csv import export_frame


def load_results(*paths: str | Path) -> pd.DataFrame:
    """Read stored results into a DataFrame.

    Args:
        paths: Output folders or CSV exports, by default `outputs`. A run that is found twice
            counts once, and a damaged result is named and left out.

    Returns:
        A row for each run, with the columns of the CSV export. Accuracies are fractions. Failed
        and diverged runs are included, so keep the rows whose `status` is "ok".
    """
    return runs_table(*collect([Path(path) for path in paths or ["outputs"]]))


def load_nodes(*paths: str | Path) -> pd.DataFrame:
    """A row for each target of each stored run, with the run's `id` from `load_results`.

    The other columns are those of `fgnn.attack(...).nodes` but `partners`, and `node_id` where the
    user's file names the nodes. A run without targets has no row.
    """
    results, _ = collect([Path(path) for path in paths or ["outputs"]])
    frames = [nodes_of(Run(x)).assign(id=x["id"]) for x in results]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def runs_table(results: list[Result], manifests: Sequence[Manifest] = ()) -> pd.DataFrame:
    """The table of `load_results` for results in memory. `manifests` fill the column `sweep`."""
    frame = export_frame(results, manifests)
    frame = frame.mask(frame.isna() | (frame == "")).infer_objects()
    # An empty column of text would pass for numbers.
    return frame.astype({x: "string" for x in frame if TEXT.fullmatch(x) and frame[x].isna().all()})
