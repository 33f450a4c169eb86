"""Results as one DataFrame, with a row for each run."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from fgnn.results.collect import collect
from fgnn.results.store import Manifest, Result
from fgnn.results.write_csv import FIRST, run_rows


def load_results(*paths: str | Path) -> pd.DataFrame:
    """The runs in some folders or CSV exports, by default `outputs`, with the export's columns."""
    return runs_table(*collect([Path(path) for path in paths or ["outputs"]]))


def runs_table(results: list[Result], manifests: Sequence[Manifest] = ()) -> pd.DataFrame:
    """A row for each result, with the columns of the CSV export."""
    rows = run_rows(results, manifests)
    columns = FIRST + sorted({key for row in rows for key in row} - set(FIRST))
    return pd.DataFrame(
        [{k: x for k, x in row.items() if x not in (None, "")} for row in rows], columns=columns
    )
