"""What an audit was run on: the graph, the split, the attacker and the models."""

from collections.abc import Iterator

import pandas as pd

from fgnn.analysis.audit import Audit
from fgnn.report.audit.terms import score_name
from fgnn.report.document import Block, Note, Table
from fgnn.results.threats import attacker_line


def setup(title: str, audit: Audit) -> Iterator[Block]:
    """Nothing for the older protocol, whose runs did not store it."""
    done = audit.runs[audit.runs.status == "ok"]
    if audit.is_transductive or done.empty:
        return
    lines = [*(_on_graphs if audit.has_graphs else _on_nodes)(audit, done), *_attackers(done)]
    yield Note("\n".join(lines), heading="What was tested")
    rows = [_model(model, done[done.model == model]) for model in audit.models]
    notes = [
        "For each threat, the GCN is the one of a fixed grid that keeps the most under attack on "
        f"validation {'graphs' if audit.has_graphs else 'nodes'}. The floor is the best of fgnn's "
        "models that read no edge.",
        "The time is that of all its runs, of which some may have come from the cache.",
    ]
    header = ["model", "settings", "parameters", "seconds"]
    yield Table(f"{title}: the models", header, 2, list(filter(None, rows)), notes)


def _on_graphs(audit: Audit, done: pd.DataFrame) -> Iterator[str]:
    sizes = done.run.iloc[0].record["metrics"]
    names = "graphs", "nodes", "edges", "features", "classes"
    counts = (f"{sizes[f'num_{x}']:,} {x}" for x in names)
    yield f"Data: {audit.dataset}, with {', '.join(counts)}."
    yield (
        f"Split: {sizes['num_train']:,} graphs for training, {sizes['num_val']:,} to validate, and "
        f"{sizes['num_test']:,} that are attacked, each with a budget of its own."
    )
    yield f"Score: {score_name(audit.metric)} on the attacked graphs."


def _on_nodes(audit: Audit, done: pd.DataFrame) -> Iterator[str]:
    sizes = {x.stage: x.run.record["metrics"] for x in done.itertuples()}
    first = next(iter(sizes.values()))
    counts = (f"{first[f'num_{x}']:,} {x}" for x in ("nodes", "edges", "features", "classes"))
    yield f"Graph: {audit.dataset}, with {', '.join(counts)}."
    split = (
        f"Split: {first['num_train']:,} nodes for training and {first['num_val']:,} to validate."
    )
    if "evasion" in sizes:
        split += (
            f" Evasion attacks {sizes['evasion']['num_test']:,} of the test nodes, which are left "
            "out of the graph while fgnn trains."
        )
    if "poisoning" in sizes:
        split += f" Poisoning attacks all {sizes['poisoning']['num_test']:,} test nodes."
    yield split
    yield f"Score: {score_name(audit.metric)} on the attacked nodes."


def _attackers(done: pd.DataFrame) -> Iterator[str]:
    for x in done[done.threat != "clean"].drop_duplicates(["threat", "attack"]).itertuples():
        unit = "in % " + x.unit if x.unit.startswith("of ") else f"in {x.unit}"
        yield f"Attacker, {x.threat}: {x.attack} {attacker_line(x.run.threat)}. Budgets are {unit}."


def _model(model: str, runs: pd.DataFrame) -> list[str]:
    if runs.empty:
        return []
    chosen = runs.run.map(lambda run: run.record["perturbation"].get("control", ""))
    uses = runs.threat.where(runs.role == "gcn", runs.stage)[chosen != ""]
    choices = uses[uses != "clean"].groupby(chosen, sort=False).unique()
    settings = "; ".join(f"{x} ({', '.join(threats)})" for x, threats in choices.items())
    sizes = sorted({run.value("num_parameters") for run in runs.run})
    seconds = sum(run.value("run_seconds") or 0 for run in runs.run)
    parameters = " to ".join(f"{x:,}" for x in dict.fromkeys([sizes[0], sizes[-1]]))
    return [model, settings or "as given", parameters, f"{seconds:,.0f}"]
