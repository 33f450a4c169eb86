"""The whole of each curve that a sweep tabulates as `curve@epoch`."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from fgnn.report import charts
from fgnn.report.cells import Run
from fgnn.report.document import Figure
from fgnn.report.metrics import Metric, curve_names
from fgnn.report.study import Study, row_labels

PLACE = 50


def blocks(study: Study) -> Iterator[Figure]:
    for metric in map(Metric, curve_names(study.metrics)):
        panels = defaultdict(list)
        for row in study.rows:
            title = " ".join(x for x in row_labels(row) if x not in ("", "none"))
            for colour, (column, cell) in enumerate(
                zip(study.columns, study.line(row), strict=True)
            ):
                if points := _points(cell, metric):
                    panels[title].append(charts.Series(column[1], points, colour))
        if charts.is_legible(panels):
            draw = partial(charts.draw_lines, panels=panels, x_label="Epoch", y_label=metric.label)
            yield Figure(metric.key, f"{metric.label} during training: {charts.SPREAD}.", draw)


def _points(runs: list[Run], metric: Metric) -> dict[int, list[float]]:
    """Only the epochs that all runs reached, lest the mean jump where one stopped early."""
    curves = [x.record.get("curves", {}).get(metric.key) for x in runs if x.status == "ok"]
    epochs = zip(*filter(None, curves), strict=False)
    return {epoch: [metric.scale * x for x in values] for epoch, values in enumerate(epochs, 1)}
