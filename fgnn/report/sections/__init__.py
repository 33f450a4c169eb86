"""The content of a report. Each module here adds one kind, and is found by being here.

A module has a number `PLACE`, by which the modules are ordered, and one or both of

    blocks(study: Study) -> Iterable[Block]               what it adds to a sweep's section
    sections(studies: list[Study]) -> Iterable[Section]   sections of its own, after the sweeps'

A `Note(text, finding=True)` among its blocks is one of the findings that lead the HTML page.

It yields nothing where it does not apply. A sweep whose hints have `sections: [names]` gets
blocks from those modules only. Every module is imported for every report, so it imports Matplotlib
and other slow libraries only inside a figure's `draw`. One that yields nothing but figures says
`ONLY_FIGURES = True`, and is skipped where none will be shown.
"""

import importlib
import pkgutil
from types import ModuleType

from fgnn.errors import check_choice
from fgnn.report.document import Section
from fgnn.report.study import Study


def make_report(studies: list[Study], shows_figures: bool = True) -> list[Section]:
    """A section for each study, then the modules' own. Empty ones are left out."""
    kinds = {
        module.name: importlib.import_module(f"{package}.{module.name}")
        for package in (__name__, "fgnn.papers.sections")
        for module in pkgutil.iter_modules(importlib.import_module(package).__path__)
    }
    kinds = dict(sorted(kinds.items(), key=lambda item: item[1].PLACE))
    report = [_section(study, kinds, shows_figures) for study in studies]
    for kind in kinds.values():
        if hasattr(kind, "sections"):
            report += kind.sections(studies)
    return [section for section in report if section.blocks]


def _section(study: Study, kinds: dict[str, ModuleType], shows_figures: bool) -> Section:
    wanted = study.hints.get("sections", kinds)
    for name in wanted:
        check_choice("hydra.sweeper.report.sections", name, kinds)
    chosen = [kind for name, kind in kinds.items() if name in wanted and hasattr(kind, "blocks")]
    chosen = [x for x in chosen if shows_figures or not getattr(x, "ONLY_FIGURES", False)]
    blocks = [block for kind in chosen for block in kind.blocks(study)]
    return Section(study.name or f"runs-{study.protocol}", study.title, blocks)
