"""The whole of each curve that a sweep tabulates as `curve@epoch`."""

from collections.abc import Iterator

from fgnn.report.charts import training_curves
from fgnn.report.document import Figure
from fgnn.report.metrics import Metric
from fgnn.report.study import Study
from fgnn.results.manifests import curve_names

PLACE = 50
ONLY_FIGURES = True


def blocks(study: Study) -> Iterator[Figure]:
    for metric in map(Metric, curve_names(study.metrics)):
        caption = f"{metric.label} during training"
        yield from training_curves(study.frame, metric.key, metric.label, caption, metric.scale)
