"""Panels of lines and of bars.

A chart is drawn from `points`: a DataFrame with a row for each seed's `value` at each `x` of each
`line` in each `panel`. A line has a numbered `colour` and `dash`, and `column` orders the lines.
A value of NaN leaves a gap. A panel whose points have a `floor` gets a dashed line there.
"""

import math
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fgnn.analysis.summary import summarise
from fgnn.report.document import Canvas, Figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Paul Tol's muted scheme, which colour-blind readers can tell apart.
COLOURS = ["#332288", "#CC6677", "#117733", "#C9A927", "#55AADD", "#882255", "#44AA99", "#AA4499"]
COLOURS += ["#999933", "#777777", "#EE7733", "#000000"]
DASHES = ["-", "--", ":", "-."]
MARKERS = "os^Dv<>p"
# Past these a plot shows nothing that its table does not show better.
MAX_PANELS, MAX_SERIES = 24, 16
SPREAD = "mean ± one standard deviation over the seeds"
FLOOR = "Floor"

_PANEL_INCHES = 3.3, 2.6


def panel_titles(runs: pd.DataFrame) -> list[str]:
    """The dataset, attack and budget of each row of `runs`."""
    rows = zip(runs.dataset, runs.attack, runs.budget_text, strict=True)
    return [" ".join(label for label in row if label not in ("", "none")) for row in rows]


def by_model(points: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """Give each model a line, in a style that is the same in all plots of the study's `runs`.

    An integer-order twin has its model's colour, and is dashed.
    """
    colours: dict[tuple[object, ...], int] = {}
    styles = []
    for x in runs.drop_duplicates("model").sort_values("column").itertuples():
        settings = x.run.settings
        name = settings.get("model.twin_of", settings["model.name"])
        family = name, settings["defense.name"], x.model.removeprefix(x.defender)
        colour = colours.setdefault(family, len(colours))
        styles.append((x.model, x.model, colour, int("model.twin_of" in settings)))
    return points.merge(pd.DataFrame(styles, columns=["model", "line", "colour", "dash"]))


def is_legible(points: pd.DataFrame) -> bool:
    """Whether there is something to draw, and not too much."""
    few = points.panel.nunique() <= MAX_PANELS and points.line.nunique() <= MAX_SERIES
    return bool(few and points.value.notna().any())


def training_curves(
    runs: pd.DataFrame, curve: str, y_label: str, caption: str, scale: float = 1
) -> Iterator[Figure]:
    """A curve over the epochs, with a line for each model, if that is legible.

    A line ends with the first seed that stopped, lest its mean jump there.

    Args:
        runs: Rows of a study's frame.
        curve: Its name in the results, and the figure's.
        y_label: That of the vertical axis.
        caption: The figure's.
        scale: A factor on the curve's values.
    """
    colours = runs.column.rank(method="dense").astype(int) - 1
    runs = runs.assign(panel=panel_titles(runs), line=runs.model, colour=colours, dash=0)
    runs["value"] = [scale * np.array(run.curve(curve), float) for run in runs.run]
    lengths = runs.value.map(len).where(lambda length: length > 0)
    points = runs.assign(last=lengths.groupby([runs.row, runs.column]).transform("min"))
    points = points[lengths > 0].explode("value").astype({"value": float})
    points["x"] = points.groupby(level=0).cumcount() + 1
    if is_legible(points := points[points.x <= points["last"]].reset_index()):
        draw = partial(draw_lines, points=points, x_label="Epoch", y_label=y_label)
        yield Figure(curve, f"{caption}: {SPREAD}.", draw)


def grid(figure: Canvas, titles: list[str], width: float = _PANEL_INCHES[0]) -> list["Axes"]:
    """Size the figure, and give it a panel for each title."""
    count = len(titles)
    most = max(1, int(14 // width))
    # A row for each dataset, with which the titles begin, if they fill their rows alike.
    sizes = set(Counter(title.partition(", ")[0] for title in titles).values())
    across = min(count, 3 if most > 3 and count % 4 and count < 12 else most)
    if len(sizes) == 1 and 2 <= max(sizes) <= most:
        across = max(sizes)
    down = math.ceil(count / across)
    figure.set_size_inches(max(width * across, 5), max(_PANEL_INCHES[1] * down, 3.2))
    return [figure.add_subplot(down, across, i, title=x) for i, x in enumerate(titles, 1)]


def legend(figure: Canvas) -> None:
    """Add one legend for all panels, in room that is added below them."""
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if not entries:
        return
    width, height = figure.get_size_inches()
    across = max(1, int(width / (0.7 + 0.07 * max(map(len, entries)))))
    down = math.ceil(len(entries) / across)
    figure.set_size_inches(width, height + 0.2 * down)
    columns = math.ceil(len(entries) / down)
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)


def visible(label: str) -> str:
    """Matplotlib leaves a label out of the legend if it starts with an underscore."""
    return f" {label}" if label.startswith("_") else label


def colour_of(number: int) -> str:
    """The colours repeat after the last."""
    return COLOURS[number % len(COLOURS)]


def draw_lines(figure: Canvas, points: pd.DataFrame, x_label: str, y_label: str) -> None:
    """Draw each line's mean, in a band of one standard deviation.

    Args:
        figure: An empty one.
        points: As this module describes them.
        x_label: That of each panel's horizontal axis.
        y_label: That of its vertical axis.
    """
    for axes, panel, lines in _panels(figure, points):
        ticks = sorted(set(panel.x))
        for first, line in lines:
            line, colour = line.sort_index(), colour_of(first.colour)
            marker = MARKERS[first.colour % len(MARKERS)] if len(ticks) <= 20 else None
            style: dict[str, Any] = {"color": colour, "ls": DASHES[first.dash % len(DASHES)]}
            style |= {"marker": marker, "markerfacecolor": "white" if first.dash else colour}
            axes.plot(line.index, line["mean"], label=visible(first.line), **style)
            low, high = line["mean"] - line["std"], line["mean"] + line["std"]
            axes.fill_between(line.index, low, high, color=colour, alpha=0.14, linewidth=0)
        if len(ticks) <= 10 and ticks[0] > 0 and ticks[-1] >= 20 * ticks[0]:
            axes.set_xscale("log")
            axes.minorticks_off()
            axes.set_xticks(ticks, [f"{x:g}" for x in ticks])
        axes.set(xlabel=x_label, ylabel=y_label)
    legend(figure)


def draw_bars(figure: Canvas, points: pd.DataFrame, y_label: str) -> None:
    """Draw `points` on the empty `figure`, with a group for each x and a bar for each line."""
    counts = points.groupby("panel")[["x", "line"]].nunique()
    inches = min(max(_PANEL_INCHES[0], 0.14 * (counts.x * (counts.line + 1)).max()), 14)
    for axes, panel, bars in _panels(figure, points, inches):
        xs, width = panel.x.unique(), 0.85 / len(bars)
        for index, (first, bar) in enumerate(bars):
            means, spreads = bar["mean"].reindex(xs), bar["std"].reindex(xs, fill_value=0)
            places = np.arange(len(xs)) + (index - (len(bars) - 1) / 2) * width
            style: dict[str, Any] = {"color": colour_of(first.colour), "edgecolor": "white"}
            hatch = "////" if first.dash else None
            axes.bar(places, means, width, hatch=hatch, label=visible(first.line), **style)
            axes.errorbar(places, means, spreads, fmt="none", color="black", linewidth=0.8)
        axes.set_xticks(range(len(xs)), [x.replace(" (", "\n(") for x in xs])
        axes.set(ylabel=y_label, xlim=(-0.6, len(xs) - 0.4))
        axes.grid(visible=False, axis="x")
    legend(figure)


def _panels(
    figure: Canvas, points: pd.DataFrame, width: float = _PANEL_INCHES[0]
) -> Iterator[tuple["Axes", pd.DataFrame, list[tuple[Any, pd.DataFrame]]]]:
    """Each panel's axes, its means, and for each line its first point and its means by x.

    Once the caller has drawn a panel, its floor is added.
    """
    means = summarise(points, ["panel", "line", "x"]).fillna({"std": 0})
    panels = dict(list(means.groupby("panel", sort=False)))
    for axes, panel in zip(grid(figure, list(panels), width), panels.values(), strict=True):
        lines = panel.sort_values("column", kind="stable").groupby("line", sort=False)
        yield axes, panel, [(line.iloc[0], line.set_index("x")) for _, line in lines]
        if "floor" in panel and panel.floor.notna().all():  # last, and so last in the legend
            axes.axhline(panel.floor.iloc[0], color="0.3", ls=(0, (5, 3)), lw=1, label=FLOOR)
