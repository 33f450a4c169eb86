"""The audit's page for each dataset, for the sweeps with the hint `audit`."""

from collections.abc import Iterator

from fgnn.analysis.audit import audits
from fgnn.report.audit.page import pages
from fgnn.report.document import Section
from fgnn.report.study import Study

PLACE = 80


def sections(studies: list[Study]) -> Iterator[Section]:
    sweeps = [study for study in studies if study.hints.get("audit")]
    runs = {run.key: run for study in sweeps for run in study.runs}
    commands = sorted({x for study in sweeps for x in study.commands})
    if sweeps:
        yield from pages(list(audits(list(runs.values()))), commands, sweeps[0].floors)
