"""How a metric is named, scaled and ranked."""

from dataclasses import dataclass

_UNITS = {"_seconds": (" in ms", 1000), **dict.fromkeys(["_acc", "_auc", "_share"], (" in %", 100))}
_WORDS = {"dr": "dropping rate", "val": "validation", "acc": "accuracy", "seconds": "time"}
_WORDS |= {"auc": "ROC AUC"}


@dataclass(frozen=True)
class Metric:
    """`key` is a name in a result's `metrics`, a curve, or `curve@epoch`."""

    key: str

    @property
    def words(self) -> str:
        """Its name in a sentence, such as "test accuracy"."""
        name, at, epoch = self.key.partition("@")
        return " ".join(_WORDS.get(x, x) for x in name.split("_")) + (at and f" in epoch {epoch}")

    @property
    def label(self) -> str:
        """Its name on an axis, with the unit."""
        return self.words[:1].upper() + self.words[1:] + self._unit[0]

    @property
    def scale(self) -> int:
        """The factor from a stored value to the unit of `label`."""
        return self._unit[1]

    @property
    def is_accuracy(self) -> bool:
        return self.key.endswith(("_acc", "_auc"))

    @property
    def is_time(self) -> bool:
        return self.key.endswith("_seconds")

    @property
    def _unit(self) -> tuple[str, int]:
        return next((unit for end, unit in _UNITS.items() if end in self.key), ("", 1))
