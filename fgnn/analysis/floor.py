"""The floor of each data, split and protocol, from whichever runs tell it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import chain
from statistics import fmean

from fgnn.metrics import METRICS
from fgnn.results.runs import FLOOR_NAMES, Run

# The metrics that have a floor, each with the task's name for it.
FLOORS = {f"{x}test_{score}": score for x in ("", "clean_") for score in METRICS.values()}

Floor = tuple[float, str]  # a score, and the model that has it


class Floors:
    """Looks up the floors that some `runs` have recorded, or have measured with `model=mlp`."""

    def __init__(self, runs: Iterable[Run] = ()) -> None:
        self._runs: dict[Hashable, list[Run]] = defaultdict(list)
        for run in runs:
            if run.value(f"mlp_{run.record['task']['metric']}") is not None or _is_clean_mlp(run):
                self._runs[_data_and_split(run)].append(run)

    def including(self, runs: Iterable[Run]) -> "Floors":
        """Those that these further `runs` tell too."""
        return Floors(chain(runs, *self._runs.values()))

    def mean(self, runs: Iterable[Run], metric: str) -> float | None:
        """The floor of `metric`, as a fraction, averaged over the splits of the finished `runs`.

        It is None if one of the splits has none, or if the runs are on different graphs.
        """
        floors = self._of(runs, metric)
        return fmean(score for score, _ in floors) if floors else None

    def name(self, runs: Iterable[Run], metric: str) -> str:
        """Whose score that `mean` is: `MLP`, `taught MLP`, or over several splits either."""
        return " or ".join(FLOOR_NAMES[x] for x in sorted({x for _, x in self._of(runs, metric)}))

    def _of(self, runs: Iterable[Run], metric: str) -> list[Floor]:
        """That of each split and protocol, or else none."""
        done = [run for run in runs if run.status == "ok"]
        places = dict.fromkeys((_data_and_split(x), x.settings["protocol.name"]) for x in done)
        metric = done[0].metric_name(metric) if done else metric
        if metric not in FLOORS or len({data for (data, _), _ in places}) != 1:
            return []
        found = [_floor(self._runs.get(x, []), protocol, FLOORS[metric]) for x, protocol in places]
        known = [floor for floor in found if floor is not None]
        return known if known == found else []


def _floor(runs: list[Run], protocol: str, score: str) -> Floor | None:
    """The latest that is recorded under the `protocol`, or else the MLP's, which is alike in all.

    The floor is no setting of a run, so a sweep keeps runs whose floor a later fgnn has raised.
    """
    own = [run for run in runs if run.settings["protocol.name"] == protocol]
    if recorded := [run for run in own if run.value(f"floor_{score}") is not None]:
        latest = max(recorded, key=lambda run: run.record["provenance"].get("finished") or "")
        return _values([latest], f"floor_{score}")[0], latest.record["metrics"]["floor_model"]
    scores = _values(runs, f"mlp_{score}") or _of_best_mlp(runs, score)
    return (fmean(scores), "mlp") if scores else None


def _of_best_mlp(runs: list[Run], score: str) -> list[float]:
    """The test scores of the MLP whose settings are best on validation."""
    by_setting = defaultdict(list)
    for run in filter(_is_clean_mlp, runs):
        by_setting[run.victim()].append(run)
    settings = [by_setting[key] for key in sorted(by_setting)]
    best = max(settings, key=lambda x: fmean(_values(x, f"val_{score}") or [0]), default=[])
    return _values(best, f"test_{score}")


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
    targets = settings["seed"] if settings["protocol.name"] == "holdout" else None
    return repr(data), (settings.get("dataset.split_seed"), targets)
