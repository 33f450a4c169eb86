"""The audit's page and verdict: is a model's robustness real?"""

from fgnn.analysis.audit import audits
from fgnn.analysis.floor import Floors
from fgnn.errors import check_choice
from fgnn.report.audit.page import pages
from fgnn.report.audit.verdicts import verdict_on, who_knew_labels
from fgnn.report.document import Section
from fgnn.results.runs import Run
from fgnn.results.store import Result


def audit_report(results: list[Result]) -> list[Section]:
    """The page for the `results` of one audit, which need no manifest."""
    runs = list(map(Run, results))
    return list(pages(list(audits(runs, as_one=True)), [], Floors(runs)))


def verdict(results: list[Result], model: str) -> str:
    """How robust the model with the `model.name` of `model` is: a sentence, then a line a threat.

    A control of that name is judged only if no other model has it.
    """
    check_choice("model", model, sorted({x["config"]["model"]["name"] for x in results}))
    texts = []
    for audit in audits(list(map(Run, results)), as_one=True):
        named = [x for x, run in audit.models.items() if run.settings["model.name"] == model]
        judged = [x for x in named if x not in audit.controls] or named
        texts += [*(str(verdict_on(label, audit)) for label in judged), who_knew_labels(audit)]
    return "\n".join(texts)
