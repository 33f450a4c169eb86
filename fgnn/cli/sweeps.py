"""What a sweep prints when it ends."""

from collections import Counter
from typing import Any

from fgnn.console import say
from fgnn.errors import FgnnError


def sweep(*arguments: Any) -> None:
    """Hydra's sweeper calls this: run the sweep, then print its table and its counts."""
    from fgnn.experiment.sweeper import run_sweep
    from fgnn.report import render, tables

    swept = run_sweep(*arguments)
    render.show(tables.make_tables(swept.results, [swept.manifest]))
    diverged = Counter(result["status"] for result in swept.results)["diverged"]
    counts = f"{swept.done} done, {swept.skipped} skipped, {swept.failed} failed"
    say(counts + (f"; {diverged} diverged" if diverged else ""))
    if swept.failed:
        raise FgnnError("Each failed run's result.json has the reason. Repeat the sweep to retry.")
