"""The `train` settings. Imports no torch, so that bad ones are refused at once."""

from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any, ClassVar

from fgnn.errors import SettingError, check_choice, check_integer, check_number
from fgnn.metrics import DEFAULT_METRIC, METRICS

MAX_TRIALS = 100


@dataclass(frozen=True)
class Training:
    """Adam, keeping the first epoch that is best on the validation items.

    Attributes:
        epochs: The most epochs to run.
        patience: Stop after this many epochs without a better one; None never stops early.
        lr: Adam's learning rate. For graphs it falls to 0 over the `epochs`, along a cosine.
        weight_decay: Adam's L2 penalty, on all parameters.
        monitor: What makes an epoch better: `val_loss`, `val_acc`, `val_balanced_acc`, or with two
            classes `val_auc`. None takes the task's score.
        burn_in: The share of `epochs`, from the start, in which no checkpoint is taken.
        search: Lists of values for `lr`, `weight_decay` or both. Each combination is trained, and
            the one that is best by `monitor` is kept.
        batch_size: About how many graphs a step takes: by default a sixteenth of them, from 16 to
            128. The nodes of one graph are always trained in one batch.
    """

    version: ClassVar[int] = 1  # of the loop's outcome, which each result records

    epochs: int = 200
    patience: int | None = None
    lr: float = 0.01
    weight_decay: float = 5e-4
    monitor: str | None = None
    burn_in: float | None = None
    search: dict[str, list[float]] | None = None
    batch_size: int | None = None

    def __post_init__(self) -> None:
        if self.batch_size is not None:
            check_integer("batch_size", self.batch_size, 2)
        check_integer("epochs", self.epochs, 1)
        if self.patience is not None:
            check_integer("patience", self.patience, 1)
        check_number("lr", self.lr, above=True)
        check_number("weight_decay", self.weight_decay)
        if self.monitor is not None:
            check_choice("monitor", self.monitor, [f"val_{x}" for x in ("loss", *METRICS.values())])
        if self.burn_in is not None:
            check_number("burn_in", self.burn_in, 0, 1, below=True)
        if self.search is not None:
            _check_search(self.search)
            self.trials()

    def trials(self) -> list["Training"]:
        """A training for each combination in `search`."""
        search = self.search or {}
        changes: list[Any] = [dict(zip(search, x, strict=True)) for x in product(*search.values())]
        return [replace(self, search=None, **change) for change in changes]

    def for_metric(self, metric: str) -> "Training":
        """With a `monitor`: its own, or else the task's `metric`, such as `auc`."""
        return replace(self, monitor=self.monitor or f"val_{metric}")

    def graphs_per_step(self, graphs: int) -> int:
        """The `batch_size` for so many training `graphs`."""
        return self.batch_size or min(max(graphs // 16, 16), 128)

    @property
    def monitored(self) -> str:
        """The task's metric that chooses the epoch, or `loss`."""
        return (self.monitor or METRICS[DEFAULT_METRIC]).removeprefix("val_")

    @property
    def first_checkpoint(self) -> int:
        """The first epoch that may be kept, counting from 1."""
        return int((self.burn_in or 0) * self.epochs) + 1


def _check_search(search: object) -> None:
    if not (
        isinstance(search, dict)
        and search.keys() <= {"lr", "weight_decay"}
        and all(isinstance(x, list | tuple) and x for x in search.values())
    ):
        raise SettingError(
            f"search={search!r} is not allowed: give lists of values for lr, weight_decay or "
            "both, as in {weight_decay: [0.0001, 0.001]}."
        )
    if (count := prod(map(len, search.values()))) > MAX_TRIALS:
        raise SettingError(f"`search` has {count:,} combinations: give at most {MAX_TRIALS}.")
