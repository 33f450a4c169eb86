"""Results and manifests → the tables of their report."""

from fgnn.experiment.store import Manifest, Result
from fgnn.report.document import Table, blocks_of
from fgnn.report.sections import make_report
from fgnn.report.study import find_studies

__all__ = ["Table", "make_tables"]


def make_tables(results: list[Result], manifests: list[Manifest]) -> list[Table]:
    report = make_report(find_studies(results, manifests))
    return [block for block in blocks_of(report) if isinstance(block, Table)]
