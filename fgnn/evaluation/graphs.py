"""Each attacked graph's fate, how much of the score is exact, and how much is certified."""

from dataclasses import replace

import torch
from torch import Tensor

from fgnn import seeds
from fgnn.evaluation.outcome import Findings, Outcome
from fgnn.evaluation.scenario import Scenario
from fgnn.foreign import seeded
from fgnn.graph import Graphs
from fgnn.models.voting import radii, voting_part
from fgnn.threats.graphs import GraphChanges, GraphFlips

PREFIX = "graph_"  # of the curves that store the columns
STORED = ("graph", "fewest_flips", "withstands", "certified_flips")


def judged(job: Scenario, outcome: Outcome) -> Outcome:
    """The `outcome`, with a row for each attacked graph, or else each test graph, as its `nodes`.

    The columns are those of `AttackResult.graphs`, with −1 for a number that is not known.
    """
    graphs, task = job.dataset.graph, job.recipe.task
    assert isinstance(graphs, Graphs)
    threat = job.threat if isinstance(job.threat, GraphFlips) else None
    items = (threat.attacked if threat else job.dataset.split.test).long().sort().values
    labels, clean = job.dataset.labels[items], outcome.clean_outputs
    columns = {"graph": items, "label": labels}
    columns |= {"nodes": graphs.sizes[items], "edges": graphs.count_links()[items]}
    for prefix, outputs in (
        ("clean_", outcome.outputs if clean is None else clean),
        ("", outcome.outputs),
    ):
        columns[f"{prefix}prediction"] = task.predictions(outputs[items])
        columns[f"{prefix}margin"] = task.margins(outputs[items], labels)
    columns["budget"] = threat.budgets[items] if threat else torch.zeros_like(items)
    columns |= _of_search(job, outcome.attacked.of_graphs, columns)
    if "draws" in outcome.findings.metrics:  # one wrong answer of many settles nothing
        columns["exact"] = columns["budget"] == 0
    found = Findings(warnings=list(_spared(job, columns["budget"])))
    if job.has_budget:
        found |= Findings({"exact_share": float(columns["exact"].double().mean())})
    if voting_part(outcome.victim.model):
        found |= _certified(job, outcome, graphs.take(items), columns)
    columns |= found.nodes
    curves = {PREFIX + name: columns[name].tolist() for name in STORED if name in columns}
    return outcome.with_findings(replace(found, curves=found.curves | curves, nodes=columns))


def _of_search(
    job: Scenario, found: GraphChanges | None, known: dict[str, Tensor]
) -> dict[str, Tensor]:
    """The final answers have the last word on what the search says."""
    items, count = known["graph"], job.dataset.graph.num_items
    none = torch.zeros(count, dtype=torch.long)
    found = found or GraphChanges(none[:0], none[:0])
    spent = found.graphs.bincount(minlength=count)[items]
    fewest, withstands, exhausted = (
        (none if x is None else x)[items] for x in (found.fewest, found.withstands, found.exhausted)
    )
    was_wrong, is_wrong = (known[f"{x}prediction"] != known["label"] for x in ("clean_", ""))
    fewest = fewest.where(fewest > 0, spent).where(is_wrong, -1).masked_fill(was_wrong, 0)
    withstands = withstands.where(~is_wrong, withstands.minimum(fewest - 1)).masked_fill(
        was_wrong, -1
    )
    if job.recipe.task.metric == "auc":  # only the lowest margin is the worst case of a ranking
        is_exact = (exhausted >= known["budget"]) & (job.threat.knows_labels | ~was_wrong)
    else:
        is_exact = is_wrong | (withstands >= known["budget"])
    return {"spent": spent, "fewest_flips": fewest, "withstands": withstands, "exact": is_exact}


def _spared(job: Scenario, budgets: Tensor) -> list[str]:
    if not (rate := getattr(job.threat, "rate", None)) or not (count := int((budgets == 0).sum())):
        return []
    return [
        f"A rate of {rate} is less than one flip for {count} of the {len(budgets)} graphs, so "
        "they are not attacked. Give a number of `flips` to attack them all."
    ]


@torch.no_grad()
def _certified(
    job: Scenario, outcome: Outcome, graphs: Graphs, known: dict[str, Tensor]
) -> Findings:
    """The certificate of a voting model for the clean `graphs`, beside what the attack has done."""
    victim, voting = outcome.victim, voting_part(outcome.victim.model)
    assert voting is not None
    if victim.is_random(graphs):
        return Findings(warnings=["Nothing is certified, as the model answers at random."])
    with seeded(seeds.derive("evaluation", job.recipe.seed)):
        passes = graphs.to(victim.device).in_passes()
        votes = torch.cat([voting.eval().tally(x)[:, 0] for x in passes]).long().cpu()
    flips = radii(votes).masked_fill(votes.argmax(1) != known["label"], -1)
    curve = [float((flips >= r).double().mean()) for r in range(max(0, int(flips.max())) + 1)]
    found = Findings(curves={"certified_by_flips": curve}, nodes={"certified_flips": flips})
    if "features" in job.threat.changes and job.has_budget:
        warning = "The certificate is for flipped edges alone, and says nothing of changed nodes."
        return found | Findings(warnings=[warning])
    holds = flips >= known["budget"]
    if broken := int((holds & (known["prediction"] != known["label"])).sum()):
        warning = (
            f"The attack has turned {broken} certified graphs, so nothing is certified. The "
            "model's answer for a bucket must depend on that bucket alone, and not on rounding."
        )
        return Findings(warnings=[warning])
    part = "val" if getattr(job.attack, "target", "test") == "val" else "test"
    return found | Findings({f"certified_{part}_acc": float(holds.double().mean())})
