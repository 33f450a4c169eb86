"""The best setting of each group in a search."""

from collections.abc import Iterator

from fgnn.report import search
from fgnn.report.document import Table
from fgnn.report.study import Study

PLACE = 30


def blocks(study: Study) -> Iterator[Table]:
    if search.is_search(study) and (choices := search.choose(study)):
        yield table(study, choices)


def table(study: Study, choices: list[search.Choice]) -> Table:
    notes = [
        f"Score in %: {search.describe_criteria(study)}, over the attacks and seeds.",
        "A setting is compared only if it finished all the runs that any other did.",
    ]
    if unfinished := sum(choice.unfinished for choice in choices):
        notes.append(f"Warning: the search lacks {unfinished} of its runs, so a choice may change.")
    rows = [
        [
            x.dataset,
            x.model,
            " ".join(f"{key}={value}" for key, value in x.settings.items() if value is not None),
            "–" if x.score is None else f"{100 * x.score:.2f}",
            f"{x.compared} of {x.tried}",
        ]
        for x in choices
    ]
    header = ["dataset", "model", "best setting", "score", "compared"]
    return Table(f"{study.title}: best settings", header, 3, rows, notes)
