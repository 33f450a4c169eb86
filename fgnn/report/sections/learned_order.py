"""Where a learned order went, and where it ended."""

from collections.abc import Iterator

from fgnn.report.charts import training_curves
from fgnn.report.document import Block
from fgnn.report.study import Study
from fgnn.report.tables import headings, pivot, pool
from fgnn.results.runs import Run

PLACE = 25

_NOTE = "β at the best validation epoch: mean ± sample standard deviation over n seeds."


def blocks(study: Study) -> Iterator[Block]:
    if not any(map(_learns, study.runs)):
        return
    runs = study.frame[study.frame.run.map(_learns)]
    cells = pool(runs.assign(value=runs.run.map(_order).astype(float)), ["row", "column"])
    yield pivot(f"{study.title}: the learned order", cells, study.labels, headings(cells), [_NOTE])
    caption = "The learned order, until the first seed stopped"
    yield from training_curves(runs, "beta", "Order β", caption)


def _learns(run: Run) -> bool:
    return bool(run.settings.get("model.learn_beta"))


def _order(run: Run) -> float | None:
    """A model that was loaded from a checkpoint has no epochs."""
    epoch = run.value("best_epoch")
    return run.value(f"beta@{epoch:.0f}" if epoch else "beta")
