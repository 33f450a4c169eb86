"""The signs that an attack has failed, so that its accuracy may be too high."""

from fgnn.attacks.modification.ensemble.ladder import Outcome
from fgnn.attacks.modification.objective import FAULTS

DIRECT = ("prbcd_tanh", "meta_pgd")  # they start from the victim's own gradient
TRANSFERRED = ("student", "meta_transfer")
MARGIN = 0.02  # of accuracy, by which a transfer may win by chance
SPENT = 0.9  # of the budget, below which it counts as unspent


def flags(outcome: Outcome, spent: int, budget: int, accuracy: float) -> dict[str, str]:
    """A sentence for each sign, by its name.

    Args:
        outcome: That of the highest rung, with the errors of all.
        spent: The flips of the worst case.
        budget: Those that it was allowed.
        accuracy: What it left.
    """
    found = {
        fault: f"{FAULTS[fault]} The ensemble relies on its other members."
        for fault in outcome.faults.values()
    }
    for member, error in outcome.errors.items():
        found[f"{member}_failed"] = (
            f"The ensemble went on without its member {member}, which could not run on this "
            f"model: {error}"
        )
    direct, transferred = (
        min((outcome.accuracies[x] for x in names if x in outcome.accuracies), default=None)
        for names in (DIRECT, TRANSFERRED)
    )
    if direct is not None and transferred is not None and transferred < direct - MARGIN:
        found["transfer_beats_direct"] = (
            f"An attack made for another model left {transferred:.1%}, and the one made for this "
            f"model {direct:.1%}. Its gradient misleads, so its true worst case may be lower."
        )
    if spent < SPENT * budget and accuracy > 0:
        found["budget_unspent"] = (
            f"The worst case spends only {spent:,} of {budget:,} flips: the attacks found no use "
            "for more, or the rate lies between the steps of the ensemble's grid."
        )
    return found
