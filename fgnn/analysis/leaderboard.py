"""Rank models by what attacks on the edges leave of them, and tell a lead from noise."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property

import pandas as pd

from fgnn.analysis.audit import PROTOCOLS
from fgnn.analysis.floor import Floors
from fgnn.analysis.reasons import NEGLIGIBLE, TOLERANCE
from fgnn.analysis.summary import intervals
from fgnn.results.labels import FLIPS_HASH, details, graph_details, identify, label, measure
from fgnn.results.runs import VICTIM, Run, natural, short, varying
from fgnn.results.threats import SHARE_OF_EDGES, budget_text

HEADLINE = 0.1  # the budget that a sentence quotes, and up to which an entry is timed
AT_TARGETS = "of the edges at the targets"
_COLUMNS = ("edges", "features", "injection", "poison")
_SHORT_NAMES = {
    ("evasion", "bit_flips"): "features",
    ("evasion", "worst_injection"): "injection",
    ("poisoning", "meta_pgd"): "poison",
    ("poisoning", "prbcd"): "poison",
}


class Board:
    """The entries on one dataset. Scores are in %.

    Args:
        dataset: Its label.
        runs: The attacked runs on it.
        floors: Knows those of their splits.
        published: The ids of the published runs. If the board has any, they alone decide which
            splits and budgets count, so that no entry can choose its own.

    Attributes:
        hides_targets: Whether training has left out the attacked nodes. If not, nothing is ranked.
        runs: A row for each attacked run, with its `model`, `split`, `clean` score and `value`. Its
            `column` names the attack and the budget, and `is_ranked` marks the board's own attack
            on the edges.
    """

    def __init__(
        self, dataset: str, runs: list[Run], floors: Floors, published: Collection[str] = ()
    ) -> None:
        self.dataset, self.hides_targets, self._floors = dataset, _is_audited(runs[0]), floors
        frame = measure(identify(runs), "test", 100)
        self.runs = frame.assign(
            model=frame.run.map(entry_names(runs)),
            split=list(map(_split, runs)),
            clean=measure(frame, "clean_test", 100).value,
            is_ranked=list(map(_is_ranked_attack, runs)),
            column=_headings(runs),
        )
        self._done = self.runs.dropna(subset="value")
        self._edges = self._done[self._done.is_ranked]
        is_published = self._edges.run.map(lambda run: run.current_id in published).astype(bool)
        self._standard = self._edges[is_published] if is_published.any() else self._edges

    @cached_property
    def models(self) -> list[str]:
        """The ranked ones in their order, and then the others by what they have kept."""
        kept = self.curves[self.budgets].mean(axis=1).groupby("model").mean()
        order = kept.reindex(sorted(set(self.runs.model))).sort_values(ascending=False)
        return list(dict.fromkeys([*self.ranked, *order.index]))

    @cached_property
    def columns(self) -> list[str]:
        """The headings of the attacks: first the ranked one's, by rising budget."""
        firsts = self.runs.drop_duplicates("column")
        places = {
            x.column: (not x.is_ranked, _place(x.run), natural(x.column))
            for x in firsts.itertuples()
        }
        return sorted(places, key=places.__getitem__)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """[model and split, `clean` and the `columns`]: the lowest score that any run has left.

        Splits differ by several points. So where an entry has all the ranked `splits` in a column,
        its further ones are left out, and its mean can be set beside the others'.
        """
        cells = self._on_all_splits
        is_ranked = cells.index.get_level_values("split").isin(self.splits)
        counts = cells.notna().mul(is_ranked, axis=0).groupby("model").transform("sum")
        is_further = (counts == len(self.splits)).mul(~is_ranked, axis=0)
        return cells.mask(is_further) if self.splits else cells

    @cached_property
    def _on_all_splits(self) -> pd.DataFrame:
        lowest = self._done.pivot_table("value", ["model", "split"], "column", "min")
        # A poisoned run's clean score is on other nodes, so it only stands in for a missing one.
        by_stage = self._done.sort_values("stage", kind="stable").groupby(["model", "split"])
        return lowest.assign(clean=by_stage.clean.first()).reindex(columns=["clean", *self.columns])

    @cached_property
    def curves(self) -> pd.DataFrame:
        """[model and split, budget]: the `cells` of the ranked attack, with the clean one at 0."""
        return self._by_budget(self.cells)

    def _by_budget(self, cells: pd.DataFrame) -> pd.DataFrame:
        budgets = dict(zip(self._edges.column, self._edges.budget, strict=True)) | {"clean": 0.0}
        return cells[list(budgets)].rename(columns=budgets).sort_index(axis=1)

    @cached_property
    def floors(self) -> pd.Series:
        """That of each split under evasion."""
        runs = self._done[self._done.stage == "evasion"].groupby("split").run
        found = {split: self._floors.mean(own, "test") for split, own in runs}
        return 100 * pd.Series(found, dtype=float)

    @property
    def floor(self) -> float:
        """The mean over the ranked `splits`, or NaN if one of them has none."""
        return float(self.floors.reindex(self.splits).mean(skipna=False))

    @cached_property
    def _shared(self) -> tuple[list[str], list[float]]:
        """Of the splits and budgets that some entry has whole, those with the most results."""
        has = self._standard.pivot_table("value", ["model", "split"], "budget", "min").notna()
        options = []
        for _, own in has.groupby("model"):
            splits, budgets = list(own.index.unique("split")), list(own.columns[own.all()])
            size = len(splits) * len(budgets) * len(_whole(has, splits, budgets))
            options.append((size, splits, budgets))
        return max(options, default=(0, [], []))[1:]

    @property
    def splits(self) -> list[str]:
        """Those on which the entries are ranked."""
        return self._shared[0]

    @property
    def budgets(self) -> list[float]:
        """Those at which the entries are ranked."""
        return self._shared[1]

    @cached_property
    def scores(self) -> pd.DataFrame:
        """[split, model]: the mean over the `budgets`, or NaN without one of them."""
        return self.curves[self.budgets].mean(axis=1, skipna=False).unstack("model")

    @cached_property
    def edgeless(self) -> set[str]:
        """The entries that read no edge. They are the floor's rivals, and not the others'."""
        reads = self._done.run.map(lambda run: run.record["perturbation"].get("reads_edges", True))
        return set(self._done.model) - set(self._done.model[reads.astype(bool)])

    @cached_property
    def barred(self) -> dict[str, str]:
        """Why an entry has no rank. These are the audit's reasons to refuse a lead."""
        found = {x: next(self._obstacles(x), "") for x in sorted(set(self.runs.model))}
        return {model: reason for model, reason in found.items() if reason}

    def _obstacles(self, model: str) -> Iterator[str]:
        own = self._edges[self._edges.model == model]
        if not self.hides_targets:
            yield "trained with the attacked nodes"
        if codes := {code for run in own.run for code in _exposure(run).split()}:
            yield f"the attack may not reach all of it ({', '.join(sorted(codes))})"
        if any(run.settings.get("protocol.role", "audited") != "audited" for run in own.run):
            yield "it has run as an audit's control, whose exposure is not checked"
        if model in self.edgeless:
            yield "reads no edge"
        if model not in _whole(self.curves.notna(), self.splits, self.budgets):
            yield "incomplete"
        own = own[own.split.isin(self.splits) & own.budget.isin(self.budgets)]
        if flags := {flag for run in own.run for flag in run.flags}:
            yield f"the attack may have failed ({', '.join(sorted(flags))})"
        # Or else a model could win by all but ignoring the edges.
        clean = self.curves[0.0].unstack("model").reindex(self.splits).mean(skipna=False)
        if pd.isna(self.floor):
            yield "a split has no floor, which model=mlp attack=none would give it"
        rivals = {"the floor": self.floor} | {x: clean.get(x) for x in sorted(self.edgeless)}
        for rival, score in rivals.items():
            if score is not None and clean[model] - score < NEGLIGIBLE:
                yield f"its clean score is not {NEGLIGIBLE:g} points above {rival}"

    @cached_property
    def ranked(self) -> list[str]:
        """The entries that have a rank, the best first."""
        models = [x for x in self.scores if x not in self.barred]
        means = self.scores.loc[self.splits, models].mean()
        return list(means.sort_values(ascending=False, kind="stable").index)

    @cached_property
    def gaps(self) -> pd.DataFrame:
        """`all_pairs` of the ranked entries' scores."""
        return all_pairs(self.scores.loc[self.splits, self.ranked])

    def above_floor(self, model: str) -> pd.Series:
        """For each budget that `model` has met, its mean lead over the floors of those splits."""
        own = self.curves[self.curves.index.get_level_values("model") == model].droplevel("model")
        return own.drop(columns=0.0).sub(self.floors, axis=0).mean().dropna()

    @cached_property
    def seconds(self) -> pd.Series:
        """Each entry's processor time for training and the attack up to `HEADLINE`, on one split.

        Those runs share their work through the cache, so their times are added. A split is left out
        if they took less than half of the recorded training, as other runs then did their work.
        """
        runs = measure(self._edges[self._edges.budget <= HEADLINE], "cpu_seconds")
        runs = runs.assign(training=measure(runs, "train_seconds").value)
        splits = runs.groupby(["model", "split"])
        total = splits.value.sum(min_count=1)
        is_whole = (splits.budget.max() == HEADLINE) & ~(total < splits.training.max() / 2)
        return total[is_whole].groupby("model").median()

    @cached_property
    def parameters(self) -> pd.Series:
        return measure(self._done, "num_parameters").groupby("model").value.max()

    @cached_property
    def doubtful(self) -> set[tuple[str, str]]:
        """The models and columns whose score may be too high, by `_is_doubtful`."""
        runs = self._done
        can_harm = runs.run.map(lambda run: run.attacks_features or run.is_poisoned).astype(bool)
        runs = runs[can_harm | ~runs.model.isin(self.edgeless)]
        cells = runs.groupby(["model", "column", "split"]).run
        return {key[:2] for key, own in cells if _is_doubtful(list(own))}


def boards(runs: list[Run], floors: Floors, published: Collection[str] = ()) -> Iterator[Board]:
    """One for each dataset and metric. Runs that trained with the attacked nodes have their own."""
    runs = [run for run in runs if run.budget]
    graphs, groups = graph_details(runs), defaultdict(list)
    for run in runs:
        metric = run.record["task"]["metric"]
        named = graphs[run] + ([] if metric == "acc" else [metric])
        named += [] if _is_audited(run) else ["transductive"]
        groups[label(run.settings["dataset.name"], named)].append(run)
    for dataset in sorted(groups, key=lambda x: (not x.startswith("cora"), -len(groups[x]), x)):
        if any(run.status == "ok" for run in groups[dataset]):
            yield Board(dataset, groups[dataset], floors, published)


def entry_names(runs: list[Run]) -> dict[Run, str]:
    """Each run's model and defence, with any user's class and what tells it from its namesakes."""
    groups, names = defaultdict(list), {}
    for run in runs:
        groups[run.defender].append(run)
    for defender, group in groups.items():
        settings = [run.settings for run in group]
        keys = [key for key in varying(settings, VICTIM) if not key.endswith("._target_")]
        for run, own in zip(group, settings, strict=True):
            code = (x for key, x in own.items() if key.startswith(VICTIM) and "_target_" in key)
            named = [x for x in code if not x.startswith("fgnn.")]
            names[run] = label(defender, named + [f"{short(x)}={own[x]}" for x in keys if x in own])
    return names


def paired(values: pd.DataFrame) -> pd.DataFrame:
    """For each two columns of `values` [split, model], the first minus the second.

    The result has `mean`, `margin` and `n` as from `intervals`, and `is_clear` where the interval
    leaves out 0. Its index is the pair.
    """
    long = values.melt(var_name="model", ignore_index=False).dropna().reset_index(names="split")
    pairs = long.merge(long, on="split", suffixes=("", "_other"))
    pairs = pairs.assign(value=pairs.value - pairs.value_other)
    gaps = intervals(pairs, ["model", "model_other"]).set_index(["model", "model_other"])
    return gaps.assign(is_clear=gaps["mean"].abs() > gaps.margin)


def all_pairs(values: pd.DataFrame) -> pd.DataFrame:
    """`paired`, with intervals that all hold together at 95%. `values` has no gaps.

    This is Tukey's method, with the splits as blocks. It takes all models to be equally noisy, and
    so can tell that noise from a few splits.
    """
    from scipy.stats import studentized_range  # slow to import

    gaps, (splits, models) = paired(values), values.shape
    if not (freedom := (splits - 1) * (models - 1)) > 0:
        return gaps
    centred = values - values.mean()
    variance = (centred.sub(centred.mean(axis=1), axis=0) ** 2).sum().sum() / freedom
    margin = studentized_range.ppf(0.95, models, freedom) * (variance / splits) ** 0.5
    return gaps.assign(margin=margin, is_clear=gaps["mean"].abs() > margin)


def _whole(has: pd.DataFrame, splits: list[str], budgets: list[float]) -> list[str]:
    """The models that `has` [model and split, budget] marks at all those `splits` and `budgets`."""
    if not budgets:
        return []
    by_split = has[budgets].all(axis=1).unstack("split", fill_value=False)
    return list(by_split.index[by_split[splits].all(axis=1)])


def _is_audited(run: Run) -> bool:
    return run.settings["protocol.name"] in PROTOCOLS


def _split(run: Run) -> str:
    """Its number, with those of the targets and the training if they are others."""
    split = run.settings.get("dataset.split_seed", "own")
    draws = [run.settings.get("protocol.targets", split), run.settings["seed"]]
    return "/".join(map(str, [split] if set(draws) == {split} else [split, *draws]))


def _is_ranked_attack(run: Run) -> bool:
    """Whether it is the whole ensemble, with the labels, no limits and its usual effort."""
    unit = AT_TARGETS if _is_audited(run) else SHARE_OF_EDGES
    attack = run.settings["attack.name"], run.settings.get("attack.target", "test")
    is_free = run.sees_test_labels and not run.threat["constraints"] and not run.is_poisoned
    is_usual = attack == ("worst_case", "test") and "attack.effort" not in run.settings
    return is_usual and run.threat["unit"] == unit and is_free


def _headings(runs: list[Run]) -> list[str]:
    """Another attack gets a column of its own. The board's poisons share one."""

    def group(run: Run) -> tuple[object, ...]:
        return _is_ranked_attack(run), run.is_poisoned, run.settings["attack.name"]

    named, headings = details(runs, ("attack",), group, "attack.white_box"), []
    for run in runs:
        unit, attack = run.threat["unit"], run.settings["attack.name"]
        name = _SHORT_NAMES.get((run.threat["stage"], attack), attack)
        size = budget_text(SHARE_OF_EDGES if unit == AT_TARGETS else unit, run.budget or 0)
        own = [x for x in named[run] if not x.startswith(short(FLIPS_HASH))]
        own += [x for x in _limits(run) if x not in own] if attack == "worst_case" else []
        headings.append(size if _is_ranked_attack(run) else label(f"{name}, {size}", own))
    return headings


def _limits(run: Run) -> list[str]:
    """What its attacker was not allowed to do or to know, and any unusual effort."""
    limits = run.threat["constraints"] | ({} if run.sees_test_labels else {"knows_labels": False})
    limits |= {"effort": run.settings.get("attack.effort")}
    return [f"{key}={x}" for key, x in limits.items() if x is not None]


def _place(run: Run) -> int:
    kind = "poison" if run.is_poisoned else run.threat["kind"]
    return [*_COLUMNS, kind].index(kind)


def _is_doubtful(runs: list[Run]) -> bool:
    """Whether a cell's `runs` have a flag, or their worst was not made for all of the model."""
    scores = {run: 100 * (run.value("test") or 0) for run in runs}
    lowest = min(scores.values()) + TOLERANCE
    is_strongest = any(run.threat["adaptive"] and x <= lowest for run, x in scores.items())
    return not is_strongest or any(run.flags or _exposure(run) for run in runs)


def _exposure(run: Run) -> str:
    """What of the model an attack may not reach: keys of `fgnn.analysis.reasons.EXPOSURES`."""
    return str(run.record["perturbation"].get("exposure", ""))
