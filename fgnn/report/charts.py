"""Panels of lines and of bars, as a figure's `draw` needs them."""

import math
import statistics
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fgnn.report.cells import Column
from fgnn.report.runs import Run
from fgnn.report.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Paul Tol's muted scheme, which colour-blind readers can tell apart.
COLOURS = ["#332288", "#CC6677", "#117733", "#C9A927", "#55AADD", "#882255", "#44AA99", "#AA4499"]
COLOURS += ["#999933", "#777777", "#EE7733", "#000000"]
DASHES = ["-", "--", ":", "-."]
MARKERS = "os^Dv<>p"
# Past these a plot shows nothing that its table does not show better.
MAX_PANELS, MAX_SERIES = 24, 16
SPREAD = "mean ± one standard deviation over the seeds"

_PANEL_INCHES = 3.3, 2.6


@dataclass(frozen=True)
class Series:
    """`points` has the values of all seeds for each x; where there are none, a gap is left."""

    label: str
    points: dict[Any, list[float]]
    colour: int = 0
    dash: int = 0

    def summary(self, xs: list[Any]) -> tuple[list[float], list[float]]:
        values = [self.points.get(x, []) for x in xs]
        means = [statistics.fmean(each) if each else math.nan for each in values]
        return means, [statistics.stdev(each) if len(each) > 1 else 0 for each in values]


Panels = dict[str, list[Series]]  # by title


def panel_title(labels: Iterable[str]) -> str:
    return " ".join(label for label in labels if label not in ("", "none"))


def by_epoch(runs: list[Run], curve: str, scale: float = 1) -> dict[int, list[float]]:
    """Only the epochs that all runs reached, lest the mean jump where one stopped early."""
    curves = [run.record.get("curves", {}).get(curve) for run in runs if run.status == "ok"]
    epochs = zip(*filter(None, curves), strict=False)
    return {epoch: [scale * x for x in values] for epoch, values in enumerate(epochs, 1)}


def model_styles(study: Study) -> dict[Column, tuple[int, int]]:
    """A colour and a dash for each column. An integer-order twin is its model's colour, dashed."""
    models = {column: runs[0] for (_, column), runs in study.cells.items()}
    colours: dict[tuple[object, str], int] = {}
    styles = {}
    for column in study.columns:
        settings, defender = models[column].settings, models[column].defender
        rest = f"{settings['defense.name']} {column[1].removeprefix(defender)}"
        family = settings.get("model.twin_of", settings["model.name"]), rest
        styles[column] = colours.setdefault(family, len(colours)), int("model.twin_of" in settings)
    return styles


def is_legible(panels: Panels) -> bool:
    every = [series for each in panels.values() for series in each]
    has_values = any(values for series in every for values in series.points.values())
    few = len(panels) <= MAX_PANELS and len({series.label for series in every}) <= MAX_SERIES
    return has_values and few


def grid(figure: "Figure", titles: list[str], width: float = _PANEL_INCHES[0]) -> list["Axes"]:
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


def legend(figure: "Figure") -> None:
    """One for all panels, in room that is added below them."""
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
    figure.legend(
        entries.values(), entries, loc="outside lower center", ncols=math.ceil(len(entries) / down)
    )


def visible(label: str) -> str:
    """Matplotlib leaves a label out of the legend if it starts with an underscore."""
    return f" {label}" if label.startswith("_") else label


def draw_lines(figure: "Figure", panels: Panels, x_label: str, y_label: str) -> None:
    for axes, lines in zip(grid(figure, list(panels)), panels.values(), strict=True):
        ticks = sorted({x for line in lines for x in line.points})
        for line in lines:
            xs, colour = sorted(line.points), COLOURS[line.colour % len(COLOURS)]
            means, spreads = line.summary(xs)
            marker = MARKERS[line.colour % len(MARKERS)] if len(ticks) <= 20 else None
            style: dict[str, Any] = {"linestyle": DASHES[line.dash % len(DASHES)], "marker": marker}
            style["markerfacecolor"] = "white" if line.dash else colour
            axes.plot(xs, means, color=colour, label=visible(line.label), **style)
            low = [mean - spread for mean, spread in zip(means, spreads, strict=True)]
            high = [mean + spread for mean, spread in zip(means, spreads, strict=True)]
            axes.fill_between(xs, low, high, color=colour, alpha=0.14, linewidth=0)
        if len(ticks) <= 10 and ticks[0] > 0 and ticks[-1] >= 20 * ticks[0]:
            axes.set_xscale("log")
            axes.minorticks_off()
            axes.set_xticks(ticks, [f"{x:g}" for x in ticks])
        axes.set(xlabel=x_label, ylabel=y_label)
    legend(figure)


def draw_bars(figure: "Figure", panels: Panels, y_label: str) -> None:
    """A group of bars for each x, in the order of the series' points."""
    groups = [
        list(dict.fromkeys(x for bar in each for x in bar.points)) for each in panels.values()
    ]
    most = max(len(xs) * (len(each) + 1) for xs, each in zip(groups, panels.values(), strict=True))
    panes = grid(figure, list(panels), min(max(_PANEL_INCHES[0], 0.14 * most), 14))
    for axes, xs, bars in zip(panes, groups, panels.values(), strict=True):
        width = 0.85 / len(bars)
        for index, bar in enumerate(bars):
            means, spreads = bar.summary(xs)
            places = [x + (index - (len(bars) - 1) / 2) * width for x in range(len(xs))]
            colour, hatch = COLOURS[bar.colour % len(COLOURS)], "////" if bar.dash else None
            style: dict[str, Any] = {"hatch": hatch, "edgecolor": "white", "color": colour}
            axes.bar(places, means, width, label=visible(bar.label), **style)
            axes.errorbar(places, means, spreads, fmt="none", color="black", linewidth=0.8)
        axes.set_xticks(range(len(xs)), [x.replace(" (", "\n(") for x in xs])
        axes.set(ylabel=y_label, xlim=(-0.6, len(xs) - 0.4))
        axes.grid(visible=False, axis="x")
    legend(figure)
