"""The audit's page and verdict: is a model's robustness real?"""

from fgnn.errors import check_choice
from fgnn.report.audit.evidence import subjects_of
from fgnn.report.audit.page import pages
from fgnn.report.audit.verdicts import is_control, judge
from fgnn.report.document import Section
from fgnn.report.runs import Run
from fgnn.results.store import Result


def audit_report(results: list[Result]) -> list[Section]:
    """The audit's page for each dataset in `results`."""
    return list(pages([Run(result) for result in results], []))


def verdict(results: list[Result], model: str) -> str:
    """How the model whose `model.name` is `model` compares with GCN, a line for each threat."""
    check_choice("model", model, sorted({x["config"]["model"]["name"] for x in results}))
    everyone = subjects_of([Run(result) for result in results])
    subjects = [x for x in everyone if x.is_audited] or everyone
    named = [x for x in subjects if x.runs[0].settings["model.name"] == model]
    return "\n".join(judge(x, subjects) for x in [x for x in named if not is_control(x)] or named)
