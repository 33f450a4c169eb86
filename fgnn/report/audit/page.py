"""The audit's page for each dataset, for the sweeps with the hint `audit`."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial

from fgnn.report import charts
from fgnn.report.audit import figures
from fgnn.report.audit.doubts import TOLERANCE, doubts
from fgnn.report.audit.evidence import (
    ADAPTIVE,
    BUDGETS,
    TRANSFERRED,
    Cell,
    Subject,
    minus,
    scores,
    subjects_of,
)
from fgnn.report.audit.frontier import Grid, grids_of
from fgnn.report.audit.verdicts import is_control, judge
from fgnn.report.cells import row_order, sort_into_cells
from fgnn.report.document import Block, Figure, Note, Section, Table
from fgnn.report.intervals import margin
from fgnn.report.runs import Run, measured
from fgnn.report.wording import cell_text, interval_text, origin, remarks_on

_SPREAD = "Test accuracy in %: mean ± sample standard deviation over the seeds."
_INTERVAL = "In points, with the 95% interval of Student's t over the seeds."


def pages(runs: list[Run], commands: list[str]) -> Iterator[Section]:
    by_dataset: dict[str, list[Run]] = defaultdict(list)
    cells = sort_into_cells(runs)
    for row, column in sorted(cells, key=lambda key: row_order(key[0])):
        by_dataset[row[0]] += cells[row, column]
    for dataset, own in by_dataset.items():
        name = re.sub(r"\W+", "-", f"audit {dataset}").strip("-")
        blocks = [*_page(dataset, subjects_of(own)), *map(Note, origin(own, commands))]
        yield Section(name, f"Audit on {dataset}", blocks)


def _page(dataset: str, everyone: list[Subject]) -> Iterator[Block]:
    subjects = [subject for subject in everyone if subject.is_audited] or everyone
    threats = [x for x in BUDGETS if any(subject.budgets(x) for subject in subjects)]
    yield from (Note(judge(x, subjects)) for x in subjects if not is_control(x))
    yield _summary(f"Audit on {dataset}: worst cases", subjects, threats)
    notes = [note for subject in subjects for note in doubts(subject, everyone)]
    yield from notes
    if not any(note.warning for note in notes):
        yield Note(f"No check failed by more than {TOLERANCE:g} point. That proves no robustness.")
    yield _attacks(f"Audit on {dataset}: each attack", subjects)
    yield _gaps(f"Audit on {dataset}: transferred minus adaptive", subjects, threats)
    for threat in threats:
        if charts.is_legible(panels := figures.by_attack(subjects, threat)):
            draw = partial(figures.draw_budgets, panels=panels, threat=threat)
            caption = f"Accuracy against the budget ({threat}): {charts.SPREAD}."
            yield Figure(threat, caption, draw)
    if grids := [grid for subject in subjects for grid in grids_of(subject, everyone)]:
        yield _gains(f"Audit on {dataset}: gain over the twin at equal clean accuracy", grids)
        caption = "Means over the (β, T) grid. Each point is labelled with its T."
        yield Figure("frontier", caption, partial(figures.draw_grids, grids=grids))


def _summary(title: str, subjects: list[Subject], threats: list[str]) -> Table:
    poisons = sorted({probe for subject in subjects for probe in subject.poisoning})
    header = ["model", "clean", *(f"area: {x}" for x in threats)]
    header += [f"poisoned: {x.label.partition(' ')[0]} {x.budget:g}" for x in poisons]
    rows = [
        [subject.label, _mean(scores(subject.clean).values())]
        + [_area(subject, threat, subjects) for threat in threats]
        + [_mean(scores(subject.poisoning.get(probe, [])).values()) for probe in poisons]
        for subject in subjects
    ]
    area = "An area is the mean of the worst case over the budgets, from 0 to the largest."
    runs = [run for subject in subjects for run in subject.runs if run.status != "not applicable"]
    return Table(title, header, 1, rows, [_SPREAD, area, *dict.fromkeys(remarks_on(runs))])


def _area(subject: Subject, threat: str, subjects: list[Subject]) -> str:
    """With whatever keeps it from being compared with the others."""
    budgets, text = subject.budgets(threat), _mean(subject.area(threat).values())
    if budgets and any(x.budgets(threat) not in ([], budgets) for x in subjects):
        text += f", at {' '.join(f'{x:g}' for x in budgets)}"
    return text + ", not adaptive" * subject.lacks_adaptive(threat)


def _attacks(title: str, subjects: list[Subject]) -> Table:
    probes, rows = sorted({probe for subject in subjects for probe in subject.evasion}), []
    for threat, budget in sorted({(probe.threat, probe.budget) for probe in probes}):
        for probe in (x for x in probes if (x.threat, x.budget) == (threat, budget)):
            cells = (_cell(subject.evasion.get(probe, [])) for subject in subjects)
            rows.append([threat, f"{budget:g}", probe.label, *cells])
        worst = (_mean(subject.worst(threat, budget).values()) for subject in subjects)
        rows.append([threat, f"{budget:g}", "worst case", *worst])
    header = ["threat", "budget", "attack", *(subject.label for subject in subjects)]
    return Table(title, header, 3, rows, [_SPREAD, "The worst case is taken for each seed."])


def _gaps(title: str, subjects: list[Subject], threats: list[str]) -> Table:
    rows = [
        [threat, f"{budget:g}"]
        + [
            _interval(
                minus(x.worst(threat, budget, TRANSFERRED), x.worst(threat, budget, ADAPTIVE))
            )
            for x in subjects
        ]
        for threat in threats
        for budget in sorted({x for subject in subjects for x in subject.budgets(threat)})
    ]
    notes = ["How much a transferred attack flatters the model.", _INTERVAL]
    return Table(title, ["threat", "budget", *(x.label for x in subjects)], 2, rows, notes)


def _gains(title: str, grids: list[Grid]) -> Table:
    rows = []
    for grid in grids:
        own, (gains, outside) = grid.own, grid.gains(grid.own)
        accuracies = (_mean(x.values()) for x in (own.clean, own.attacked))
        gain = _interval(gains) + (f" * {outside} of {len(gains)}" if outside else "")
        rows.append([f"{grid.label} (β={own.beta:g}, T={own.T:g})", grid.attack, *accuracies, gain])
    notes = [
        "For each seed, the twin (β = 1) is stopped at the T where it first reaches the model's "
        "clean validation accuracy, interpolating linearly.",
        _INTERVAL,
    ]
    if any("*" in row[-1] for row in rows):
        notes.append("* Seeds for which no T of the twin matches. Its nearest point stands in.")
    return Table(title, ["model", "attack", "clean validation", "attacked", "gain"], 2, rows, notes)


def _cell(cell: Cell) -> str:
    return cell_text(cell, measured(cell, "test_acc", 100))


def _mean(scores: Iterable[float]) -> str:
    return cell_text([], list(scores)) or "–"


def _interval(values: list[float]) -> str:
    if len(values) < 2:
        return f"{interval_text(values[0], None)} (n=1)" if values else "–"
    return interval_text(statistics.fmean(values), margin(values))
