"""Number the classes from 0, and find the nodes that have no label."""

import re
import unicodedata
from collections import Counter
from decimal import Decimal

import numpy as np

from fgnn.data.dataset import UNLABELLED
from fgnn.data.files.raw import RawGraph, as_text, as_texts, check_limit, listed
from fgnn.data.splits import MIN_CLASS_SIZE
from fgnn.errors import DataError

MOST_ADVISED = 100  # labels in the advice of an error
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
    texts = [without_point(text) for text in as_text(raw.labels.iloc[kept]).tolist()]
    sizes = Counter(texts)
    marks = {"", *(_usual_marks(list(sizes)) if unlabelled is None else as_texts(unlabelled))}
    classes, taken = sorted(sizes.keys() - marks), sorted(marks & sizes.keys() - {""})
    check_limit(raw.nodes.file, len(classes), "classes")
    if all(map(_is_whole, classes)):
        classes.sort(key=int)
    if len(classes) < 2:
        found = "".join(f", and {x!r} means no label" for x in taken)
        remedy = "Label its nodes; unlabelled=[] makes every label a class."
        raise DataError(f"{raw.nodes.file} has fewer than two classes{found}. {remedy}")
    if faults := _faults({x: sizes[x] for x in classes}, unlabelled is None, to_split):
        found = listed([f"the label {label!r} {fault}" for label, fault in faults.items()])
        advised = [*taken, *faults][:MOST_ADVISED]
        remedy = f"Mend the labels, or set another `label_column` or unlabelled={advised}."
        raise raw.nodes.error(kept[texts.index(next(iter(faults)))], f"{found}. {remedy}")
    raw.notes += _notes({x: sizes[x] for x in classes}, unlabelled is None)
    for mark in sorted(marks):
        raw.note(f"nodes with the label {mark!r}, kept as unlabelled", sizes[mark])
    numbers = {label: number for number, label in enumerate(classes)}
    return np.array([numbers.get(text, UNLABELLED) for text in texts], np.int64)


def _faults(sizes: dict[str, int], has_usual_marks: bool, to_split: bool) -> dict[str, str]:
    """What is wrong with each class that cannot stay, given how many nodes each has."""
    commonest = {_spelling(label): label for label in sorted(sizes, key=sizes.__getitem__)}
    faults = {}
    for label, size in sizes.items():
        if has_usual_marks and label.casefold() in MISSING:
            faults[label] = "may be a class (then set unlabelled=[]) or mean that there is none"
        elif size < MIN_CLASS_SIZE and commonest[_spelling(label)] != label:
            faults[label] = f"is nearly {commonest[_spelling(label)]!r}"
        elif size < MIN_CLASS_SIZE and to_split:
            faults[label] = f"is on only {size} of the {MIN_CLASS_SIZE} nodes that a split needs"
    return faults


def _notes(sizes: dict[str, int], has_usual_marks: bool) -> list[str]:
    """The classes with their sizes, and what may be amiss with them."""
    notes = [f"classes: {listed([f'{label!r} ({size:,})' for label, size in sizes.items()])}"]
    spellings = Counter(map(_spelling, sizes))
    if twins := [repr(label) for label in sizes if spellings[_spelling(label)] > 1]:
        notes.append(f"classes that are spelled nearly alike: {listed(twins)}")
    if rare := [repr(label) for label, size in sizes.items() if size < MIN_CLASS_SIZE]:
        notes.append(f"classes of fewer than {MIN_CLASS_SIZE} nodes: {listed(rare)}")
    words = [label for label in sizes if not _is_whole(label)]
    odd = words if len(words) == 1 else [x for x in words if _VAGUE.fullmatch(x.casefold())]
    odd += [x for x in sizes if len(words) > 1 and _is_whole(x) and int(x) < 0]
    if odd and has_usual_marks:
        notes.append(f"warning: {odd[0]!r} is a class; if it is none, list it in `unlabelled`")
    return notes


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
