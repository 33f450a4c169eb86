"""A stored threat, in words."""

from typing import Any

SHARE_OF_EDGES = "of the edges"

_ACCESS = {
    "white-box": "sees the victim",
    "black-box": "is not made for the victim",
    "random": "acts at random",
}


def budget_text(unit: str, budget: float) -> str:
    """A budget with its threat's `unit`: 5%, 20 nodes, or for a symbol ε = 0.01."""
    if unit == SHARE_OF_EDGES:
        return f"{100 * budget:g}%"
    if len(unit) == 1:
        return f"{unit} = {budget:g}"
    noun, space, rest = unit.partition(" ")
    return f"{budget:g} {noun.removesuffix('s') if budget == 1 else noun}{space}{rest}"


def attacker_line(threat: dict[str, Any]) -> str:
    """Who the attacker was: whether it saw the victim and the test labels, and when it acted."""
    if threat["kind"] == "none":
        return "none"
    access = _ACCESS[threat["access"]]
    if threat["access"] == "white-box" and not threat["adaptive"]:
        access += " but not its training"
    labels = "knows the test labels" if threat["knows_labels"] else "has no test labels"
    when = "before" if threat["stage"] == "poisoning" else "after"
    return f"{access}, {labels}, acts {when} training"
