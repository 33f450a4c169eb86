"""Where a learned order went, and where it ended."""

from collections.abc import Iterator
from functools import partial

from fgnn.report import charts
from fgnn.report.document import Block, Figure, Table
from fgnn.report.runs import Run
from fgnn.report.study import Study, row_labels
from fgnn.report.wording import cell_text

PLACE = 25

_NOTE = "β at the best validation epoch: mean ± sample standard deviation over n seeds."


def blocks(study: Study) -> Iterator[Block]:
    cells = {key: runs for key, runs in study.cells.items() if _learns(runs[0])}
    if not cells:
        return
    columns = [column for column in study.columns if any(key[1] == column for key in cells)]
    rows = [
        row_labels(row) + [_text(cells.get((row, column), [])) for column in columns]
        for row in study.rows
        if any(key[0] == row for key in cells)
    ]
    header = study.row_header + [heading for _, heading in columns]
    yield Table(f"{study.title}: the learned order", header, 3, rows, [_NOTE])

    panels: charts.Panels = {}
    for row in study.rows:
        for colour, column in enumerate(columns):
            if points := charts.by_epoch(cells.get((row, column), []), "beta"):
                title = charts.panel_title(row_labels(row))
                panels.setdefault(title, []).append(charts.Series(column[1], points, colour))
    if charts.is_legible(panels):
        draw = partial(charts.draw_lines, panels=panels, x_label="Epoch", y_label="Order β")
        caption = f"The learned order, until the first seed stopped: {charts.SPREAD}."
        yield Figure("beta", caption, draw)


def _learns(run: Run) -> bool:
    return bool(run.settings.get("model.learn_beta"))


def _text(runs: list[Run]) -> str:
    orders = (run.value(f"beta@{run.value('best_epoch')}") for run in runs)
    return cell_text(runs, [beta for beta in orders if beta is not None])
