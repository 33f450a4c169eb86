"""The audit's page for each dataset, for the sweeps with the hint `audit`."""

from collections.abc import Iterator

from fgnn.analysis.audit import Audit, audits
from fgnn.report.audit.page import pages
from fgnn.report.document import Section
from fgnn.report.study import Study

PLACE = 80


def sections(studies: list[Study]) -> Iterator[Section]:
    sweeps = [study for study in studies if study.hints.get("audit")]
    commands = sorted({x for study in sweeps for x in study.commands})
    if sweeps:
        yield from pages(audits_of(sweeps), commands, sweeps[0].floors)


def audits_of(studies: list[Study]) -> list[Audit]:
    runs = {run.key: run for x in studies if x.hints.get("audit") for run in x.runs}
    return list(audits(list(runs.values())))
