"""Number the classes from 0, and find the nodes that have no label."""

import re
import unicodedata
from collections import Counter
from decimal import Decimal

import numpy as np

from fgnn.data.dataset import UNLABELLED
from fgnn.data.files.raw import RawGraph, as_texts, check_limit, listed
from fgnn.data.splits import MIN_CLASS_SIZE
from fgnn.errors import DataError

# What programs write for a missing value. Among words, NA may also be North America.
MISSING = ("na", "n/a", "#n/a", "<na>", "nan", "null", "?", "-", "\\n", "#null!", "#value!")
# These mean the same among numbers, and are ordinary classes among words.
_VAGUE = re.compile(r"none|nil|missing|unknown|undefined|unlabell?ed|n\.[ad]\.?|#\S+[!?]|[-–—.?_]+")


def without_point(text: str) -> str:
    """Spell 3.0 as 3. pandas writes whole numbers with a point if their column has a gap."""
    return match[1] if (match := re.fullmatch(r"(-?\d+)[.,]0+", text)) else text


def as_whole(text: str) -> str:
    """`without_point`, and spell 3.00e+01 as 30. That is how `numpy.savetxt` writes it."""
    is_scientific = re.fullmatch(r"-?\d(\.\d+)?[eE]\+?\d\d?", text)
    return without_point(f"{Decimal(text):f}" if is_scientific else text)


def number_classes(
    raw: RawGraph, kept: np.ndarray, unlabelled: object, to_split: bool
) -> np.ndarray:
    """Each kept node's class, numbered in the labels' sorted order, or `UNLABELLED`.

    Args:
        raw: The graph as it was read. Its notes are added to.
        kept: The numbers of the nodes that stay in the graph.
        unlabelled: The label, or a list of labels, that means "no label". None takes the usual.
        to_split: Whether a split will be drawn, which needs a few nodes of each class.
    """
    texts = [without_point(text) for text in raw.nodes.labels[kept]]
    sizes = Counter(texts)

    def locate(label: str) -> str:
        return f"{raw.nodes.locations[kept[texts.index(label)]]}: the label {label!r}"

    marks = {"", *(_usual_marks(list(sizes)) if unlabelled is None else as_texts(unlabelled))}
    classes = sorted(sizes.keys() - marks)
    check_limit(raw.nodes.locations.file, len(classes), "classes")
    if all(map(_is_whole, classes)):
        classes.sort(key=int)
    if len(classes) < 2:
        taken = "".join(f", and {x!r} means no label" for x in sorted(marks & sizes.keys()) if x)
        raise DataError(
            f"{raw.nodes.locations.file} has fewer than two classes{taken}. Label its nodes; "
            "unlabelled=[] makes every label a class."
        )

    commonest = {_spelling(label): label for label in sorted(classes, key=sizes.__getitem__)}
    for label in classes:
        if unlabelled is None and label.casefold() in MISSING:
            raise DataError(
                f"{locate(label)} may be a class, or mean that there is none. Set unlabelled=[] "
                f"for a class, or unlabelled=[{label!r}]."
            )
        if (twin := commonest[_spelling(label)]) != label:
            if sizes[label] < MIN_CLASS_SIZE:
                raise DataError(f"{locate(label)} is nearly {twin!r}. Spell a class in one way.")
            raw.notes.append(f"{label!r} and {twin!r} are two classes")
        if to_split and sizes[label] < MIN_CLASS_SIZE:
            raise DataError(
                f"{locate(label)} is on only {sizes[label]} of the nodes, and a class needs "
                f"{MIN_CLASS_SIZE} to be split. Merge it into another, list it in `unlabelled`, "
                "or take the classes from another `label_column`."
            )
    if rare := [repr(label) for label in classes if sizes[label] < MIN_CLASS_SIZE]:
        raw.notes.append(f"classes of fewer than {MIN_CLASS_SIZE} nodes: {listed(rare)}")
    raw.notes.append(f"classes: {listed([f'{x!r} ({sizes[x]:,})' for x in classes])}")
    words = [label for label in classes if not _is_whole(label)]
    odd = words if len(words) == 1 else [x for x in words if _VAGUE.fullmatch(x.casefold())]
    odd += [x for x in classes if len(words) > 1 and _is_whole(x) and int(x) < 0]
    if odd and unlabelled is None:
        raw.notes.append(f"warning: {odd[0]!r} is a class; if it is none, list it in `unlabelled`")
    for mark in sorted(marks):
        raw.note(f"nodes with the label {mark!r}, kept as unlabelled", sizes[mark])
    numbers = {label: number for number, label in enumerate(classes)}
    return np.array([numbers.get(text, UNLABELLED) for text in texts], np.int64)


def _usual_marks(labels: list[str]) -> list[str]:
    """The labels that mean "no label": among numbers, negative ones and NA; among words, −1."""
    words = [label for label in labels if label and not _is_whole(label)]
    if not all(x in MISSING or _VAGUE.fullmatch(x) for x in map(str.casefold, words)):
        return [label for label in labels if as_whole(label) == "-1"]
    return words + [label for label in labels if label.startswith("-")]


def _is_whole(text: str) -> bool:
    return re.fullmatch(r"[-+]?\d{1,30}", text) is not None


def _spelling(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).casefold().rstrip(".").split())
