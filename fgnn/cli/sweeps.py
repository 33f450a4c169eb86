"""What a sweep prints when it ends."""

import shlex
from collections import Counter
from typing import Any

from fgnn.console import say
from fgnn.errors import FgnnError


def sweep(*arguments: Any) -> None:
    """Hydra's sweeper calls this: run the sweep, then print its table and its counts."""
    from fgnn.experiment.sweeper import run_sweep
    from fgnn.report import terminal
    from fgnn.report.sections import make_report
    from fgnn.report.study import find_studies

    swept = run_sweep(*arguments)
    if swept.would_run is not None:
        for run in swept.would_run:
            print(shlex.join(x for x in run.overrides if not x.lstrip("+").startswith("dry_run=")))
        say(f"Dry run: {len(swept.would_run)} would run, {swept.skipped} would be skipped")
        return
    terminal.show(make_report(find_studies(swept.results, [swept.manifest])))
    diverged = Counter(result["status"] for result in swept.results)["diverged"]
    counts = f"{swept.done} done, {swept.skipped} skipped, {swept.failed} failed"
    say(counts + (f"; {diverged} diverged" if diverged else ""))
    if swept.failed:
        raise FgnnError(
            "Each failed run's result.json has the reason, or a failed-rerun.json beside it, "
            "unless its whole job was lost. Repeat the sweep to retry."
        )
