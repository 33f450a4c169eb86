"""Each fractional model minus its integer-order twin, with a 95% interval."""

from collections.abc import Iterator

from fgnn.report.document import Table
from fgnn.report.intervals import Difference, paired_difference
from fgnn.report.runs import Run, varying
from fgnn.report.study import Study, row_labels
from fgnn.report.wording import interval_text

PLACE = 20

_NOTES = [
    "Test accuracy in points, with its 95% interval: Student's t over n runs paired by their seeds."
]
_CLUSTERS = "Where a cell has several attacked graphs or splits, each is one cluster."
_OF_ANY_TWINS = {"model.name", "model.twin_of", "solver.beta"}


def blocks(study: Study) -> Iterator[Table]:
    if "test_acc" not in study.metrics:
        return
    found: dict[tuple[int, int], Difference | None] = {}
    unlike: set[str] = set()
    for row, line in enumerate(map(study.line, study.rows)):
        for column, cell in enumerate(line):
            if cell and (twin := _twin(cell[0], line)):
                found[row, column] = paired_difference(cell, twin, "test_acc")
                unlike |= _unlike(cell[0], twin[0])
    if not any(found.values()):
        return
    columns = sorted({column for _, column in found})
    rows = [
        row_labels(study.rows[row])
        + [_text(found[row, column]) if (row, column) in found else "" for column in columns]
        for row in sorted({row for row, _ in found})
    ]
    notes = _NOTES + [_CLUSTERS] * any(x and x.graphs > 1 for x in found.values())
    if unlike:
        notes.append(f"Besides β, some twins differ in {', '.join(sorted(unlike))}.")
    header = study.row_header + [study.columns[column][1] for column in columns]
    yield Table(f"{study.title}: fractional minus integer order", header, 3, rows, notes)


def _twin(run: Run, line: list[list[Run]]) -> list[Run] | None:
    """Of several settings of the twin, the one that differs from `run` in β alone."""
    twins = [cell for cell in line if cell and _is_twin(cell[0], run)]
    if len(twins) > 1:
        twins = [cell for cell in twins if not _unlike(run, cell[0])]
    return twins[0] if len(twins) == 1 else None


def _is_twin(integer: Run, fractional: Run) -> bool:
    one, other = integer.settings, fractional.settings
    twin_of = one.get("model.twin_of", f"f_{one['model.name']}")
    return (twin_of, one["defense.name"]) == (other["model.name"], other["defense.name"])


def _unlike(one: Run, other: Run) -> set[str]:
    sections = ("model", "solver", "train", "defense")
    return set(varying([one.cell_settings, other.cell_settings], sections)) - _OF_ANY_TWINS


def _text(difference: Difference | None) -> str:
    if difference is None:
        return "no pair"
    graphs = f", {difference.graphs} graphs" if difference.graphs > 1 else ""
    margin = None if difference.margin is None else 100 * difference.margin
    return f"{interval_text(100 * difference.mean, margin)} (n={difference.pairs}{graphs})"
