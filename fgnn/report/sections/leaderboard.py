"""The leaderboard, for the sweeps with the hint `leaderboard`, with its published entries."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby

import pandas as pd

from fgnn.analysis.floor import Floors
from fgnn.analysis.leaderboard import all_pairs, entry_names, envelopes, paired, ranking, raucs
from fgnn.report import charts
from fgnn.report.document import Block, Figure, Note, Section, Table
from fgnn.report.study import Study
from fgnn.report.tables import origin, remarks_on
from fgnn.results.labels import FLIPS_HASH, label_runs, measure
from fgnn.results.read_csv import read_runs
from fgnn.results.runs import Run
from fgnn.storage import ROOT

PLACE = 6
PUBLISHED = ROOT / "docs/results/leaderboard.csv"
SHOWN = (0, 0.05, 0.1, 0.2)  # the other budgets serve the RAUC
HEADLINE = 0.1
PLOTTED, NAMED = 6, 4  # the most entries in the plot, and in a sentence
RULES = ("train.lr", "train.epochs", "train.patience", "train.search.weight_decay")
LEAST_GAIN = 0.005  # of accuracy, from which a transfer is listed

_NOTES = [
    "Test accuracy in %, by the share of the edges flipped under evasion: the lowest that the "
    "ensemble or any other entry's flips left, as the mean over the splits. The attacker knows the "
    "test labels. The poison is made for a GCN, and counts for no rank.",
    "RAUC is the area between that accuracy and the MLP's up to 15% of the edges, as a share of "
    "the largest possible. The mean accuracy over the budgets breaks a tie.",
]
_NOISE = (
    "All intervals hold together at 95%: Tukey's, over the {} splits, which take the entries to be "
    "equally noisy. “Noise against” lists the ranks whose difference in RAUC has an interval that "
    "includes 0."
)
_ONE_SPLIT = "With one split there is no interval, and any difference here may be noise."
_FLAGGED = "! A run has a warning, such as a sign that an attack failed."


@dataclass(frozen=True)
class Board:
    """The entries on one dataset. `runs` has `model`, `split`, `attack`, `budget` and `value`."""

    runs: pd.DataFrame
    recorded: Floors

    @cached_property
    def evasion(self) -> pd.DataFrame:
        return self.runs[~self.runs.poisoned]

    @cached_property
    def curves(self) -> pd.DataFrame:
        return envelopes(self.evasion)

    @cached_property
    def floors(self) -> pd.Series:
        """For each split, the MLP among the entries, or else the one that every run records."""
        mlp = self.evasion[[run.is_plain("mlp") for run in self.evasion.run]]
        recorded = self.evasion.groupby("split").run.agg(self.recorded.mean, "test")
        return mlp.groupby("split").clean.mean().combine_first(recorded.astype(float))

    @cached_property
    def areas(self) -> pd.DataFrame:
        return raucs(self.curves, self.floors)

    @cached_property
    def ranked(self) -> list[str]:
        return ranking(self.areas, self.curves)

    @cached_property
    def gaps(self) -> pd.DataFrame:
        return all_pairs(self.areas[self.ranked])


def sections(studies: list[Study]) -> Iterator[Section]:
    if not (own := [study for study in studies if study.hints.get("leaderboard")]):
        return
    runs = [run for study in own for run in study.runs]
    blocks: list[Block] = []
    for dataset, on_it in _frame(_with_published(runs)).groupby("dataset", sort=False):
        board = Board(on_it, own[0].floors)
        if board.evasion.value.notna().any():
            title = f"{own[0].title.rpartition(' (')[0]} on {dataset}"
            blocks += _finding(str(dataset), board)
            blocks += [_standings(title, board), *_twins(title, board), *_transfers(title, board)]
            blocks += _plot(str(dataset), board)
    blocks += map(Note, origin(runs, own[0].commands))
    yield Section(str(own[0].name), own[0].title.rpartition(" (")[0], blocks)


def _with_published(runs: list[Run]) -> list[Run]:
    """These runs, and the published entries on the same graphs and splits that they do not repeat.

    An entry that they repeat only in part stays whole, or else it would lose its rank.
    """
    places, entries = {x.graph_and_split for x in runs}, defaultdict(list)
    for run in map(Run, read_runs(PUBLISHED)[0]):
        if run.graph_and_split in places:
            entries[run.victim()].append(run)
    done = {run.current_id for run in runs if run.status != "missing"}
    added = [x for own in entries.values() if {y.current_id for y in own} - done for x in own]
    supplied = {run.current_id for run in added} - done
    found = {run.key: run for run in [*added, *(x for x in runs if x.current_id not in supplied)]}
    return [run for run in found.values() if run.budget and run.threat["kind"] == "edges"]


def _frame(runs: list[Run]) -> pd.DataFrame:
    frame = measure(label_runs(runs, pooled=FLIPS_HASH), "test")
    frame = frame.assign(
        model=frame.run.map(entry_names(runs)),
        split=frame.split_seed,
        clean=measure(frame, "clean_test").value,
        poisoned=frame.stage == "poisoning",
    )
    # An entry may have met two releases of the stored flips, and then the more harmful counts.
    same = ["row", "column", "model", "poisoned", "seed", "attack_seed", "split"]
    return frame.sort_values("value").drop_duplicates(same).sort_index()


def _finding(dataset: str, board: Board) -> Iterator[Note]:
    if len(board.ranked) < 2:
        return
    first, *others = board.ranked
    curve = 100 * board.curves.loc[first].mean()
    left = "".join(f" and {curve[x]:.1f}% at {x:.0%}" for x in curve.index if x == HEADLINE)
    words = [
        f"On {dataset}, {first} ranks first of {len(board.ranked)} by RAUC, with {curve[0.0]:.1f}% "
        f"clean{left}. The MLP has {_number(100 * board.floors.mean(), 1)}%."
    ]
    if len(board.areas) == 1:
        words.append(_ONE_SPLIT)
    else:
        level = [x for x in others if not board.gaps.is_clear[first, x]]
        rivals = "; ".join(level) if len(level) <= NAMED else f"{len(level)} others"
        words.append(
            f"Its lead over {rivals} may be noise." if level else "Its lead is measurable."
        )
    yield Note(" ".join(words), finding=True)


def _standings(title: str, board: Board) -> Table:
    budgets = [x for x in board.curves if x in SHOWN or x not in (0.025, 0.15)]
    poisons = board.runs[board.runs.poisoned].groupby(["budget", "model", "split"]).value.mean()
    columns = {f"{100 * x:g}%" if x else "clean": board.curves[x] for x in budgets}
    for rate in poisons.index.unique("budget"):
        columns[f"poison {100 * rate:g}%"] = poisons[rate].reindex(board.curves.index)
    means = pd.DataFrame(columns).groupby("model").agg(lambda x: x.mean(skipna=False))
    warned = {x.model for x in board.runs.itertuples() if x.run.record.get("warnings")}
    rivals = [x for x in dict.fromkeys([*board.ranked[:1], "GCN"]) if x in board.ranked]
    rows, splits = [], len(board.areas)
    for model in [*board.ranked, *(x for x in means.index if x not in board.ranked)]:
        rank = str(board.ranked.index(model) + 1) if model in board.ranked else "–"
        area = _number(board.areas[model].mean(skipna=False), 3)
        row = [rank, model + " !" * (model in warned), area]
        row += [_number(100 * x, 1) for x in means.loc[model]]
        row += [_gap(board.gaps, model, x, 3) for x in rivals]
        rows.append(row + [_level_with(model, board)] * (splits > 1))
    header = ["rank", "model", "RAUC", *columns, *(f"RAUC minus {x}" for x in rivals)]
    notes = [*_NOTES, _NOISE.format(splits) if splits > 1 else _ONE_SPLIT]
    notes += [f"The MLP: {_number(100 * board.floors.mean(), 1)}.", *_remarks(board)]
    return Table(title, header + ["noise against"] * (splits > 1), 2, rows, notes)


def _remarks(board: Board) -> Iterator[str]:
    if any(x not in board.ranked for x in board.areas):
        yield "An entry has no rank until it has met every attack and budget on every split."
    rules = board.runs.run.map(lambda run: [str(run.settings.get(key)) for key in RULES]).map(str)
    if others := sorted(set(board.runs.model[rules != rules.mode()[0]])):
        yield f"Not trained and tuned as the others are: {'; '.join(others)}."
    yield from (_FLAGGED if x.startswith("!") else x for x in remarks_on(list(board.runs.run)))


def _level_with(model: str, board: Board) -> str:
    """The other ranks from which `model` cannot be told, as in "2, 4–7"."""
    if model not in board.ranked:
        return "–"
    is_clear = board.gaps.is_clear[model]
    ranks = [i for i, x in enumerate(board.ranked, 1) if x != model and not is_clear[x]]
    spans = ([x for _, x in run] for _, run in groupby(enumerate(ranks), lambda x: x[1] - x[0]))
    return ", ".join(f"{x[0]}–{x[-1]}" if len(x) > 1 else str(x[0]) for x in spans) or "none"


def _twins(title: str, board: Board) -> Iterator[Table]:
    entries = board.evasion.drop_duplicates("model")
    settings = {x.model: x.run.settings for x in entries.itertuples() if x.model in board.ranked}
    pairs = [
        (model, twin)
        for model, own in settings.items()
        for twin, other in settings.items()
        if (other.get("model.twin_of"), other["defense.name"])
        == (own["model.name"], own["defense.name"])
    ]
    budgets = [x for x in board.curves if x in SHOWN]
    gaps = [paired(100 * board.curves[x].unstack(0)) for x in budgets]
    areas = paired(board.areas[board.ranked])
    rows = [[*pair, _gap(areas, *pair, 3), *(_gap(x, *pair, 1) for x in gaps)] for pair in pairs]
    header = ["model", "twin", "RAUC", *(f"{100 * x:g}%" if x else "clean" for x in budgets)]
    note = (
        "The model minus its twin at β = 1, in RAUC and in points of accuracy, paired by split. "
        "Each 95% interval stands alone."
    )
    if rows:
        yield Table(f"{title}: fractional minus integer order", header, 2, rows, [note])


def _transfers(title: str, board: Board) -> Iterator[Table | Note]:
    is_transfer = board.evasion.run.map(lambda run: run.settings["attack.name"] == "transfer")
    cell, runs = ["model", "split", "budget"], board.evasion.dropna(subset="value")
    own = runs[~is_transfer[runs.index]].groupby(cell).value.min().rename("own")
    if (met := runs[is_transfer[runs.index]].join(own, on=cell).dropna(subset="own")).empty:
        return
    rows = [
        [
            *(x.model, f"{100 * x.budget:g}%", str(x.split)),
            str(x.run.record["perturbation"].get("member")),
            *(f"{100 * value:.1f}" for value in (x.own, x.value)),
        ]
        for x in met[met.own - met.value > LEAST_GAIN].itertuples()
    ]
    count = (
        f"Flips made for another model beat the ensemble by over {100 * LEAST_GAIN:g} points in "
        f"{len(rows) or 'none'} of {len(met):,} cases."
    )
    header = ["model", "budget", "split", "made for", "ensemble", "transfer"]
    yield Table(f"{title}: transfers", header, 4, rows, [count]) if rows else Note(count)


def _plot(dataset: str, board: Board) -> Iterator[Figure]:
    models = list(dict.fromkeys([*board.ranked[:PLOTTED], "GCN"]))
    points = (100 * board.curves).melt(var_name="x", ignore_index=False).reset_index()
    points = points[points.model.isin(models)]
    place, floor = points.model.map(models.index), 100 * board.floors.mean()
    points = points.assign(x=100 * points.x.astype(float), panel=dataset, line=points.model)
    if charts.is_legible(points := points.assign(colour=place, column=place, dash=0, floor=floor)):
        x_label, y_label = "Edges flipped, in %", "Test accuracy in %"
        caption = (
            f"The leaders on {dataset}, and GCN: mean ± one standard deviation over the splits."
        )
        draw = partial(charts.draw_lines, points=points, x_label=x_label, y_label=y_label)
        yield Figure(dataset, caption, draw)


def _gap(gaps: pd.DataFrame, model: str, other: str, digits: int) -> str:
    if model == other or (model, other) not in gaps.index:
        return "–"
    mean, margin = gaps.loc[(model, other), ["mean", "margin"]]
    mean, low, high = (f"{x:+z.{digits}f}" for x in (mean, mean - margin, mean + margin))
    return f"{mean} [{low}, {high}]" if pd.notna(margin) else mean


def _number(value: float, digits: int) -> str:
    return f"{value:.{digits}f}" if pd.notna(value) else "–"
