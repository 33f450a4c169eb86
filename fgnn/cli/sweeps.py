"""`fgnn run`, and what a sweep prints when it ends."""

import shlex

from fgnn.console import say
from fgnn.errors import FgnnError


def run(arguments: list[str]) -> None:
    """Do one run or a sweep. After a sweep, print its table and its counts."""
    from fgnn.experiment import app  # the other commands do without Hydra

    outcome = app.main(arguments)
    if outcome is None:
        return
    if outcome.would_run is not None:
        for due in outcome.would_run:
            print(shlex.join(x for x in due.overrides if not x.lstrip("+").startswith("dry_run=")))
        say(f"Dry run: {len(outcome.would_run)} would run, {outcome.skipped} would be skipped")
        return

    from fgnn.report import terminal
    from fgnn.report.sections import make_report
    from fgnn.report.study import find_studies

    studies = find_studies(outcome.results, [outcome.manifest])
    terminal.show(make_report(studies, shows_figures=False))
    diverged = sum(result["status"] == "diverged" for result in outcome.results)
    counts = f"{outcome.done} done, {outcome.skipped} skipped, {outcome.failed} failed"
    say(counts + (f"; {diverged} diverged" if diverged else ""))
    if outcome.failed:
        raise FgnnError(
            "Each failed run's result.json has the reason, or a failed-rerun.json beside it, "
            "unless its whole job was lost. Repeat the sweep to retry."
        )
