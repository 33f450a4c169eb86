"""The audit's page for each dataset, for the sweeps with the hint `audit`."""

from collections.abc import Iterator

from fgnn.report.audit.page import pages
from fgnn.report.document import Section
from fgnn.report.study import Study

PLACE = 80


def sections(studies: list[Study]) -> Iterator[Section]:
    audits = [study for study in studies if study.hints.get("audit")]
    runs = {run.record["id"]: run for study in audits for run in study.runs}
    return pages(list(runs.values()), sorted({x for study in audits for x in study.commands}))
