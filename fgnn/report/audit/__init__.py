"""The audit's page and verdict: is a model's robustness real?"""

from fgnn.analysis.audit import audits
from fgnn.errors import check_choice
from fgnn.report.audit.page import pages
from fgnn.report.audit.verdicts import verdict_on
from fgnn.report.document import Section
from fgnn.results.runs import Run
from fgnn.results.store import Result


def audit_report(results: list[Result]) -> list[Section]:
    """The audit's page for each dataset in `results`, which need no manifest."""
    return list(pages([Run(result) for result in results], []))


def verdict(results: list[Result], model: str) -> str:
    """How robust the model with the `model.name` of `model` is, with a line for each threat.

    A control of that name is judged only if no other model has it.
    """
    check_choice("model", model, sorted({x["config"]["model"]["name"] for x in results}))
    texts = []
    for audit in audits([Run(result) for result in results]):
        named = [x for x, run in audit.models.items() if run.settings["model.name"] == model]
        judged = [x for x in named if x not in audit.controls] or named
        texts += [verdict_on(label, audit) for label in judged]
    return "\n".join(texts)
