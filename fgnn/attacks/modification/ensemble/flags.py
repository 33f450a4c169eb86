"""The signs that an attack has failed, so that its score may be too high."""

from fgnn.attacks.modification.ensemble.ladder import Outcome
from fgnn.attacks.modification.objective import FAULTS
from fgnn.threats.limits import NO_LIMITS, Limits

DIRECT = ("annealing", "prbcd", "softened", "prbcd_long", "polished", "meta_pgd", "refined")
TRANSFERRED = ("student", "meta_transfer", "metattack")
MARGIN = 0.02  # of the score, by which a transfer may win by chance
SPENT = 0.9  # of the budget, below which it counts as unspent
MISLEADING = (
    "The model's margins do not show which nodes are about to turn, as after rounding or a vote, "
    "so the search is nearly blind. Let it return its logits."
)


def flags(
    outcome: Outcome, flips: int, is_misleading: bool = False, limits: Limits = NO_LIMITS
) -> dict[str, str]:
    """A sentence for each sign, by its name.

    Args:
        outcome: That of the highest rung, with the errors of all.
        flips: That rung's budget.
        is_misleading: What `margins_mislead` says of the victim.
        limits: Those on the flips, which may leave too few to spend the budget.
    """
    found = {"misleading_margins": MISLEADING} if is_misleading else {}
    for fault in outcome.faults.values():
        found[fault] = f"{FAULTS[fault]} The ensemble relies on its other members."
    for member, error in outcome.errors.items():
        found[f"{member}_failed"] = (
            f"The ensemble went on without its member {member}, which could not run on this "
            f"model: {error}"
        )
    direct, transferred = (
        min((outcome.scores[x] for x in names if x in outcome.scores), default=None)
        for names in (DIRECT, TRANSFERRED)
    )
    if direct is not None and transferred is not None and transferred < direct - MARGIN:
        found["transfer_beats_direct"] = (
            f"With {flips:,} flips, an attack made for another model left {transferred:.1%}, and "
            f"those made for this model {direct:.1%}. It misleads them, so its true worst case may "
            "be lower."
        )
    spent = max((x.pairs.shape[1] for x in outcome.scored), default=0)
    has_room = min(outcome.scores.values(), default=1) > 0 and not limits.describe()
    if spent < SPENT * flips and has_room:
        found["budget_unspent"] = (
            f"No member found a use for more than {spent:,} of {flips:,} flips."
        )
    return found
