"""The `train` settings. Imports no torch, so that bad ones are refused at once."""

from dataclasses import dataclass

from fgnn.errors import check_choice, check_integer, check_number


@dataclass(frozen=True)
class Training:
    """Full-batch Adam, keeping the first epoch that is best on the validation nodes.

    Attributes:
        epochs: The most epochs to run.
        patience: Stop after this many epochs without a better one; None never stops early.
        lr: Adam's learning rate.
        weight_decay: Adam's L2 penalty, on all parameters.
        monitor: What makes an epoch better: `val_acc`, `val_loss`, or with two classes `val_auc`.
        burn_in: The share of `epochs`, from the start, in which no checkpoint is taken.
    """

    epochs: int = 200
    patience: int | None = None
    lr: float = 0.01
    weight_decay: float = 5e-4
    monitor: str = "val_acc"
    burn_in: float | None = None

    def __post_init__(self) -> None:
        check_integer("epochs", self.epochs, 1)
        if self.patience is not None:
            check_integer("patience", self.patience, 1)
        check_number("lr", self.lr, above=True)
        check_number("weight_decay", self.weight_decay)
        check_choice("monitor", self.monitor, ("val_acc", "val_loss", "val_auc"))
        if self.burn_in is not None:
            check_number("burn_in", self.burn_in, 0, 1, below=True)

    @property
    def needs_auc(self) -> bool:
        return self.monitor == "val_auc"

    @property
    def first_checkpoint(self) -> int:
        """The first epoch that may be kept, counting from 1."""
        return int((self.burn_in or 0) * self.epochs) + 1
