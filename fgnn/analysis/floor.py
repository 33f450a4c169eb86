"""The MLP's score on each data and split, from whichever runs tell it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from statistics import fmean

from fgnn.results.runs import Run

# The metrics that have a floor, and the name under which a run records it.
FLOORS = {f"{x}test_{score}": f"mlp_{score}" for x in ("", "clean_") for score in ("acc", "auc")}


class Floors:
    """Looks up the floors that some `runs` have recorded, or have measured with `model=mlp`."""

    def __init__(self, runs: Iterable[Run] = ()) -> None:
        self._runs: dict[Hashable, list[Run]] = defaultdict(list)
        for run in runs:
            if run.value(FLOORS[run.metric_name("test")]) is not None or _is_clean_mlp(run):
                self._runs[_data_and_split(run)].append(run)

    def mean(self, runs: Iterable[Run], metric: str) -> float | None:
        """The floor of `metric`, as a fraction, averaged over the splits of the finished `runs`.

        It is None if one of the splits has none, or if the runs are on different graphs.
        """
        done = [run for run in runs if run.status == "ok"]
        places = set(map(_data_and_split, done))
        metric = done[0].metric_name(metric) if done else metric
        if metric not in FLOORS or len({data for data, _ in places}) != 1:
            return None
        scores = [_floor(self._runs.get(place, []), FLOORS[metric]) for place in places]
        known = [score for score in scores if score is not None]
        return fmean(known) if known == scores else None


def _floor(runs: list[Run], name: str) -> float | None:
    """The recorded one, or else the mean of the MLP whose settings are best on validation."""
    if recorded := _values(runs, name):
        return fmean(recorded)
    by_setting = defaultdict(list)
    for run in filter(_is_clean_mlp, runs):
        by_setting[run.victim()].append(run)
    settings = [by_setting[key] for key in sorted(by_setting)]
    val, test = (name.replace("mlp", part) for part in ("val", "test"))
    best = max(settings, key=lambda x: fmean(_values(x, val) or [0]), default=[])
    return fmean(scores) if (scores := _values(best, test)) else None


def _values(runs: list[Run], metric: str) -> list[float]:
    return [value for run in runs if (value := run.value(metric)) is not None]


def _is_clean_mlp(run: Run) -> bool:
    is_trained_here = "model.checkpoint" not in run.settings
    return run.status == "ok" and run.is_plain("mlp") and run.is_clean and is_trained_here


def _data_and_split(run: Run) -> tuple[Hashable, Hashable]:
    """Their fingerprints. In a CSV file that lacks those, the settings stand in."""
    known, settings = run.record["provenance"]["fingerprints"], run.settings
    if known["data"] and known["split"]:
        return known["data"], known["split"]
    data = sorted(x for x in run.cell_settings.items() if x[0].startswith(("dataset", "protocol")))
    return repr(data), settings.get("dataset.split_seed")
