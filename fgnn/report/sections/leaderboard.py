"""The leaderboard, for the sweeps with the hint `leaderboard`, with its published entries."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import groupby, takewhile

import pandas as pd

from fgnn.analysis.gaps import Gap
from fgnn.analysis.leaderboard import HEADLINE, Board, boards, paired
from fgnn.report import charts
from fgnn.report.audit.terms import score_name
from fgnn.report.document import Block, Figure, Marks, Note, Section, Table
from fgnn.report.study import Study
from fgnn.report.tables import origin, remarks_on
from fgnn.results.read_csv import read_runs
from fgnn.results.runs import Run
from fgnn.storage import ROOT

PLACE = 6
PUBLISHED = ROOT / "docs/results/leaderboard.csv"
LEADERS, NEWCOMERS = 4, 6  # the most of each that the plot and the findings name

_TRANSDUCTIVE = (
    "These entries were trained with the attacked nodes in their graph, so one that memorises its "
    "clean answers would keep them at any budget. None is ranked. Run +sweeps=leaderboard with its "
    "own protocol."
)
_NOISE = (
    "Among the ranked entries all intervals hold together at 95%: Tukey's, which take the entries "
    "to be equally noisy. “Noise against” lists the ranks whose difference has an interval that "
    "includes 0. An unranked entry is paired on the splits that it has, and its interval stands "
    "alone."
)
_DOUBTFUL = (
    "! The score may be too high: the attack raised a flag, or the worst one was not made for the "
    "model and all of its training."
)


def sections(studies: list[Study]) -> Iterator[Section]:
    if not (own := [study for study in studies if study.hints.get("leaderboard")]):
        return
    runs = [run for study in own for run in study.runs]
    published = list(map(Run, read_runs(PUBLISHED)[0]))
    title, known = own[0].title.rpartition(" (")[0], {run.victim() for run in published}
    blocks: list[Block] = []
    floors, ids = own[0].floors.including(published), {run.current_id for run in published}
    for board in boards(_with_published(runs, published), floors, ids):
        is_new = [run.victim() not in known for run in board.runs.run]
        new = [x for x in board.models if x in set(board.runs.model[is_new])][:NEWCOMERS]
        blocks += _page(f"{title} on {board.dataset}", board, new)
    blocks += map(Note, origin(runs, own[0].commands))
    yield Section(str(own[0].name), title, blocks)


def _with_published(runs: list[Run], published: list[Run]) -> list[Run]:
    """These runs, and the published entries on the same graphs that they do not repeat.

    An entry that they repeat only in part stays whole, or else it would lose its rank.
    """
    places, entries = set(map(_place, runs)), defaultdict(list)
    for run in published:
        if _place(run) in places:
            entries[run.victim()].append(run)
    done = {run.current_id for run in runs if run.status not in ("missing", "failed")}
    added = [x for own in entries.values() if {y.current_id for y in own} - done for x in own]
    supplied = {run.current_id for run in added} - done
    found = {run.key: run for run in [*added, *(x for x in runs if x.current_id not in supplied)]}
    return list(found.values())


def _place(run: Run) -> tuple[object, ...]:
    """Its graph, and whether the targets are hidden."""
    is_audited = str(run.settings["protocol.name"]).startswith("audit")
    return run.record["provenance"]["fingerprints"]["data"], is_audited


def _page(title: str, board: Board, newcomers: list[str]) -> Iterator[Block]:
    """The findings and the plot have the `newcomers`, however little of the board they have run."""
    if not board.hides_targets:
        yield Note(_TRANSDUCTIVE, warning=True)
    if board.ranked:
        yield Note(_leader(board), finding=True)
    yield from (
        Note(_newcomer(x, board), finding=True) for x in newcomers if [x] != board.ranked[:1]
    )
    yield _standings(title, board)
    yield from _plot(board, newcomers)
    yield from _leads(title, board)
    yield from _twins(title, board)


def _leader(board: Board) -> str:
    first, *others = board.ranked
    rank = f"ranks first of {len(board.ranked)}, by {_criterion(board)}"
    words = [
        f"On {board.dataset}, {first} {rank if others else 'is the only entry with a rank'}.",
        _keeps(first, board),
    ]
    if others and len(board.splits) == 1:
        words.append("With one split there is no interval, and any lead may be noise.")
    elif level := [x for x in others if not board.gaps.is_clear[first, x]]:
        rivals = "; ".join(level) if len(level) <= LEADERS else f"{len(level)} others"
        words.append(f"Its lead over {rivals} may be noise.")
    elif others:
        words.append("Its lead is measurable.")
    return " ".join(words)


def _newcomer(model: str, board: Board) -> str:
    if model in board.ranked:
        rank = f"ranks {board.ranked.index(model) + 1} of {len(board.ranked)}"
    else:
        rank = f"has no rank: {board.barred[model]}"
    return f"On {board.dataset}, {model} {rank}. {_keeps(model, board)}"


def _keeps(model: str, board: Board) -> str:
    """Its score in one column, by preference the headline's, beside others on the same splits."""
    if model not in board.cells.index:
        return "None of its runs has a result."
    met = board.cells.loc[model].drop(columns="clean").dropna(axis=1, how="all")
    column = _percent(HEADLINE) if _percent(HEADLINE) in met else met.columns[0]
    splits = met[column].dropna().index
    clean = board.cells.loc[model].clean[splits].mean()
    others = {}
    if model != "GCN" and "GCN" in board.cells.index:
        others["GCN keeps"] = board.cells.loc["GCN"][column].reindex(splits)
    if is_ranked := column in set(board.runs.column[board.runs.is_ranked]):
        others["the floor is"] = board.floors.reindex(splits)
    beside = [f"{name} {x.mean():.1f}%" for name, x in others.items() if x.notna().all()]
    attack = f"with {column} of {_edges(board)} flipped" if is_ranked else f"under “{column}”"
    text = f"Of {_number(clean)}% clean it keeps {met[column].mean():.1f}% {attack}"
    text += f", on {_count(len(splits))}" + (f"; {' and '.join(beside)}." if beside else ".")
    return text + " Its attack may have failed." * ((model, column) in board.doubtful)


def _edges(board: Board) -> str:
    """Those of which a budget is a share."""
    return "the targets' edges" if board.hides_targets else "all edges"


def _standings(title: str, board: Board) -> Table:
    means = board.cells.groupby("model").mean().reindex(board.models)
    counts = board.cells.groupby("model").count().reindex(board.models, fill_value=0)
    usual, rows = board.splits or sorted(set(board.runs.split)), []
    is_usual = board.cells.index.get_level_values("split").isin(usual)
    of_usual = board.cells[is_usual].groupby("model").count().reindex(board.models, fill_value=0)
    is_comparable = (of_usual == len(usual)) & (counts == len(usual))
    for model in board.models:
        cells = [
            _number(mean)
            + (f" ({counts.at[model, x]})" * (pd.notna(mean) and not is_comparable.at[model, x]))
            + (" !" if (model, x) in board.doubtful else "")
            for x, mean in means.loc[model].items()
        ]
        rank = str(board.ranked.index(model) + 1) if model in board.ranked else "–"
        sizes = board.parameters.get(model), board.seconds.get(model)
        costs = [f"{x:,.0f}" if pd.notna(x) else "–" for x in sizes]
        rows.append([rank, model, *cells, _limit(model, board), *costs])
    header = ["rank", "entry", *means, "above the floor up to", "parameters", "CPU seconds"]
    marks = _marks(means.where(is_comparable).loc[board.ranked])
    return Table(title, header, 2, rows, list(_notes(board, len(usual))), marks)


def _marks(means: pd.DataFrame) -> Marks:
    """The best two in each whole column of `means`, whose rows are the table's first."""
    is_contest = means.notna().all() & (len(means) > 1)
    ranks = means.round(1).rank(method="dense", ascending=False).loc[:, is_contest]
    places = ranks.stack().loc[lambda x: x <= 2]
    return {
        (means.index.get_loc(model), 2 + means.columns.get_loc(column)): int(rank)
        for (model, column), rank in places.items()
    }


def _limit(model: str, board: Board) -> str:
    """The largest budget up to which it is above the floor, with ≥ if it has met no larger one."""
    if model in board.edgeless or (leads := board.above_floor(model)).empty:
        return "–"
    if not (above := list(takewhile(lambda x: round(leads[x], 1) > 0, leads.index))):
        return f"< {_percent(leads.index[0])}"
    return ("≥ " if len(above) == len(leads) else "") + _percent(above[-1])


def _notes(board: Board, splits: int) -> Iterator[str]:
    runs = list(board.runs.run)
    yield (
        f"Test {score_name(runs[0].record['task']['metric'])} in %, as the mean of "
        f"{_count(splits)}. A cell of other splits has their number in brackets, and a dash has no "
        f"result. A bare percentage is the share of {_edges(board)} that worst_case flips."
    )
    if board.ranked:
        yield f"The rank is by {_criterion(board)}."
    if set(board.runs.split) - set(board.splits) and board.splits:
        yield f"A cell that has the splits {', '.join(board.splits)} leaves out any further one."
    if pd.notna(board.floor):
        yield f"The floor is {board.floor:.1f}: an MLP that reads no edge, chosen on validation."
    yield f"CPU seconds are for one split's training and its attack up to {_percent(HEADLINE)}."
    for reason in dict.fromkeys(board.barred.values()) if board.hides_targets else []:
        models = [x for x in board.models if board.barred.get(x) == reason]
        yield f"No rank, {reason}: {'; '.join(models)}."
    if lacking := Counter(x.status for x in runs if x.status != "ok"):
        yield f"Runs without a result: {', '.join(f'{n} {x}' for x, n in sorted(lacking.items()))}."
    if len({run.code.get("attack") for run in board.runs.run[board.runs.is_ranked]}) > 1:
        yield "The entries have met different versions of worst_case, so compare them with care."
    if board.doubtful:
        yield _DOUBTFUL
    yield from (x for x in remarks_on(runs) if not x.startswith("!"))


def _leads(title: str, board: Board) -> Iterator[Table]:
    scores = board.scores.dropna(axis=1, how="all")
    if not board.ranked or len(scores.columns) < 2:
        return
    rivals = [x for x in dict.fromkeys([board.ranked[0], "GCN"]) if x in scores]
    alone, rows = paired(scores), []
    for model in (x for x in board.models if x in scores):
        own = scores[model][board.splits] if model in board.ranked else scores[model].dropna()
        gaps = [
            _gap(board.gaps if {model, x} <= set(board.ranked) else alone, model, x) for x in rivals
        ]
        rows.append([model, str(len(own)), _number(own.mean()), *gaps, _level_with(model, board)])
    header = ["entry", "splits", "mean", *(f"minus {x}" for x in rivals), "noise against"]
    note = f"The mean over {_listed(board.budgets)}, and its differences in points."
    yield Table(f"{title}: leads", header, 1, rows, [note, _NOISE])


def _level_with(model: str, board: Board) -> str:
    """The other ranks from which `model` cannot be told, as in "2, 4–7"."""
    if model not in board.ranked or len(board.splits) < 2:
        return "–"
    is_clear = board.gaps.is_clear[model]
    ranks = [i for i, x in enumerate(board.ranked, 1) if x != model and not is_clear[x]]
    spans = ([x for _, x in run] for _, run in groupby(enumerate(ranks), lambda x: x[1] - x[0]))
    return ", ".join(f"{x[0]}–{x[-1]}" if len(x) > 1 else str(x[0]) for x in spans) or "none"


def _twins(title: str, board: Board) -> Iterator[Table]:
    entries = board.runs[board.runs.is_ranked].drop_duplicates("model")
    settings = {x.model: x.run.settings for x in entries.itertuples()}
    pairs = [
        (model, twin)
        for model, own in settings.items()
        for twin, other in settings.items()
        if (other.get("model.twin_of"), other["defense.name"])
        == (own["model.name"], own["defense.name"])
    ]
    if not pairs:
        return
    gaps = [paired(board.curves[x].unstack("model")) for x in board.curves]
    rows = [[*pair, *(_gap(x, *pair) for x in gaps)] for pair in sorted(pairs)]
    header = ["model", "twin", *(_percent(x) if x else "clean" for x in board.curves)]
    note = (
        "The model minus its twin at β = 1, in points, paired on the splits that both have. Each "
        "95% interval stands alone."
    )
    yield Table(f"{title}: fractional minus integer order", header, 2, rows, [note])


def _plot(board: Board, newcomers: list[str]) -> Iterator[Figure]:
    leaders = (board.ranked or board.models)[:LEADERS]
    models = list(dict.fromkeys([*newcomers, *leaders, "GCN"]))
    points = board.curves.melt(var_name="x", ignore_index=False).dropna().reset_index()
    points = points[points.model.isin(models)]
    if not points.x.any():
        return
    # A line over unlike splits would bend where one of them ends.
    counts = points.groupby(["model", "x"]).split.transform("count")
    points = points[counts == counts.where(points.x > 0).groupby(points.model).transform("max")]
    place, floor = (
        points.model.map(models.index),
        board.floors.reindex(points.split.unique()).mean(),
    )
    points = points.assign(x=100 * points.x.astype(float), panel=board.dataset, line=points.model)
    points = points.assign(colour=place, column=place, dash=0, floor=floor)
    y_label = f"Test {score_name(board.runs.run.iloc[0].record['task']['metric'])} in %"
    x_label = f"Share of {_edges(board)} flipped, in %"
    draw = partial(charts.draw_lines, points=points, x_label=x_label, y_label=y_label)
    who = "New entries, the leaders" if newcomers else "The leaders"
    caption = f"{who} and GCN on {board.dataset}: mean ± one standard deviation over the splits."
    splits = points.groupby("model").split.agg(set)
    if others := [x for x in splits.index if board.splits and splits[x] != set(board.splits)]:
        caption += f" Other splits than the ranked ones: {'; '.join(others)}."
    yield Figure(board.dataset, caption, draw)


def _criterion(board: Board) -> str:
    return f"the mean score at {_listed(board.budgets)} on {_count(len(board.splits))}"


def _listed(budgets: list[float]) -> str:
    *others, last = (f"{100 * x:g}" for x in budgets)
    return f"{', '.join(others)} and {last}%" if others else f"{last}%"


def _count(splits: int) -> str:
    return "one split" if splits == 1 else f"{splits} splits"


def _percent(budget: float) -> str:
    return f"{100 * budget:g}%"


def _gap(gaps: pd.DataFrame, model: str, other: str) -> str:
    if model == other or (model, other) not in gaps.index:
        return "–"
    return str(Gap(*gaps.loc[(model, other), ["mean", "margin"]]))


def _number(value: float) -> str:
    return f"{value:.1f}" if pd.notna(value) else "–"
