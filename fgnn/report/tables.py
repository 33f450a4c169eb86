"""Turn statistics into the text of cells, and cells into a table with its notes."""

import re
from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pandas as pd

from fgnn.analysis.summary import summarise
from fgnn.report.document import COMMAND, Table
from fgnn.results.runs import Run
from fgnn.results.threats import attacker_line

CLUSTERS = "Where a cell has several attacked graphs or splits, each is one cluster."


def pivot(
    title: str,
    cells: pd.DataFrame,
    labels: dict[str, str],
    models: list[str],
    notes: list[str],
    absent: str = "",
) -> Table:
    """Lay out cells in rows and columns.

    Args:
        title: The table's.
        cells: Each with its `text`, a `row` by which rows are sorted, and its column's heading as
            `model`. A `rank` of 1 or 2 marks it.
        labels: The columns of `cells` that say what a row is, and their headings.
        models: The headings of the other columns, in their order.
        notes: The lines below the table. A repeated one is given once.
        absent: The text where there is no cell.
    """
    cells = cells.assign(text=cells.text.astype(object), rank=cells.get("rank", np.nan))
    grid = cells.pivot(index="row", columns="model", values="text").reindex(columns=models)
    heads = cells.drop_duplicates("row").sort_values("row")[list(labels)]
    rows = np.hstack([heads.to_numpy(object), grid.to_numpy(object, na_value=absent)]).tolist()
    best = cells[cells["rank"] <= 2]
    columns = len(labels) + grid.columns.get_indexer(best.model)
    places = zip(grid.index.get_indexer(best.row).tolist(), columns.tolist(), strict=True)
    marks = dict(zip(places, map(int, best["rank"]), strict=True))
    header = [*labels.values(), *models]
    return Table(title, header, len(labels), rows, list(dict.fromkeys(notes)), marks)


def headings(runs: pd.DataFrame) -> list[str]:
    """The labels of the models in `runs`, in the order of their `column`."""
    return list(runs.sort_values("column").model.unique())


def pool(runs: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """`summarise` the runs, and add each cell's `text`, which counts those without a result too."""
    cells = summarise(runs, by)
    members = runs.groupby(by, sort=False)["run"].agg(list)
    return cells.assign(text=list(map(mean_text, cells.itertuples(), members)))


def mean_text(cell: Any, runs: list[Run] | None = None) -> str:
    """Mean ± deviation for a row of `summarise`, with the status of its unfinished `runs`."""
    counts = Counter(run.status for run in runs or [] if run.status != "ok")
    if counts["not applicable"]:
        return "not applicable"
    others = [f"{count} {status}" for status, count in sorted(counts.items())]
    if not cell.n:
        return ", ".join(others)
    spread = f" ± {cell.std:.2f}" if cell.n > 1 else ""
    warned = " !" if any(run.record.get("warnings") for run in runs or []) else ""
    return f"{cell.mean:.2f}{spread} ({', '.join([f'n={cell.n}', *others])}){warned}"


def interval_text(cell: Any) -> str:
    """The signed mean for a row of `intervals`, with its interval if it has one."""
    low, high = cell.mean - cell.margin, cell.mean + cell.margin
    return f"{cell.mean:+z.2f}" + (f" [{low:+z.2f}, {high:+z.2f}]" if pd.notna(low) else "")


def gap_text(gap: Any) -> str:
    """`interval_text` for a row of `clustered_intervals`, with what it rests on."""
    graphs = f", {gap.graphs} graphs" if gap.graphs > 1 else ""
    return f"{interval_text(gap)} (n={gap.n}{graphs})"


def caveats(runs: list[Run]) -> list[str]:
    """Short sentences that limit a finding which rests on these `runs`."""
    is_aimed = all(run.is_clean or run.threat["adaptive"] for run in runs)
    applies = {
        "Some runs have no result.": any(x.status not in ("ok", "not applicable") for x in runs),
        "Some runs have warnings.": any(x.record.get("warnings") for x in runs),
        "The attack is not adaptive, so it may flatter a model.": not is_aimed,
    }
    return [text for text, holds in applies.items() if holds]


def remarks_on(runs: list[Run]) -> list[str]:
    """What a reader should know of these runs before trusting their table."""
    remarks = sorted(run.record["error"] for run in runs if run.status == "not applicable")
    if any(run.record.get("warnings") for run in runs):
        remarks.append("! A run of this cell has a warning in its result.json.")
    if any(run.record["provenance"]["generated"] for run in runs):
        remarks.append("A generated graph is made up: its numbers say nothing about real data.")
    if old := sum(run.is_of_format1 and run.status == "ok" for run in runs):
        remarks.append(
            f"Stored by fgnn 0.1, with no record of their code: {old:,} of {len(runs):,} runs."
        )
    return remarks + attackers(runs)


def attackers(runs: list[Run]) -> list[str]:
    """A line for each kind of attacker in these runs, with the names of its attacks."""
    names = defaultdict(set)
    for run in (x for x in runs if not x.is_clean and x.status != "not applicable"):
        names[attacker_line(run.threat)].add(run.settings["attack.name"])
    return sorted(f"Attacker ({', '.join(sorted(names[line]))}): {line}." for line in names)


def commands_for(runs: list[Run], commands: list[str]) -> list[str]:
    """The `commands`, without those that name only other datasets than those of the `runs`.

    If that leaves none, as for a file in conf/dataset/ that is not named like its data, all stay.
    """
    names = {str(run.settings["dataset.name"]) for run in runs}

    def concerns(command: str) -> bool:
        chosen = re.findall(r" '?dataset=([\w,-]+)'?(?= |$)", command)
        return not chosen or not names.isdisjoint(chosen[-1].split(","))

    return list(filter(concerns, commands)) or commands


def origin(runs: list[Run], commands: list[str]) -> list[str]:
    """Notes with the `commands` and the machine time of the `runs`, failed ones included."""
    metrics = [run.record.get("metrics") or {} for run in runs]
    times = [x for each in metrics if (x := each.get("cpu_seconds", each.get("run_seconds")))]
    notes = [COMMAND + command for command in commands]
    if total := sum(times):
        unit, size = next((x for x in [("h", 3600), ("min", 60)] if total >= x[1]), ("s", 1))
        count = f"{len(times):,} run{'s' * (len(times) > 1)}"
        notes.append(f"Machine time: {total / size:.1f} {unit} for {count}.")
    return notes
