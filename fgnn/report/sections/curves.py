"""The whole of each curve that a sweep tabulates as `curve@epoch`."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from fgnn.report import charts
from fgnn.report.document import Figure
from fgnn.report.metrics import Metric
from fgnn.report.study import Study, row_labels
from fgnn.results.write_csv import curve_names

PLACE = 50


def blocks(study: Study) -> Iterator[Figure]:
    for metric in map(Metric, curve_names(study.metrics)):
        panels = defaultdict(list)
        for row in study.rows:
            title = charts.panel_title(row_labels(row))
            for colour, column in enumerate(study.columns):
                cell = study.cells.get((row, column), [])
                if points := charts.by_epoch(cell, metric.key, metric.scale):
                    panels[title].append(charts.Series(column[1], points, colour))
        if charts.is_legible(panels):
            draw = partial(charts.draw_lines, panels=panels, x_label="Epoch", y_label=metric.label)
            yield Figure(metric.key, f"{metric.label} during training: {charts.SPREAD}.", draw)
