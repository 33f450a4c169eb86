"""What is said when a run ends."""

from pathlib import Path

from fgnn.report.metrics import Metric
from fgnn.results.runs import FLOOR_NAMES, Run
from fgnn.results.settings import Config, describe, flatten
from fgnn.results.store import Result
from fgnn.results.threats import attacker_line, budget_text


def one_line(result: Result, name: str | None = None) -> str:
    """How a run ended, after its `name`, which is by default its configuration's short one."""
    generated = " (generated graph)" if result["provenance"]["generated"] else ""
    name, metrics = (name or describe(result["config"])) + generated, result["metrics"]
    if result["status"] != "ok":
        return f"{name}: {result['status']}: {result['error']}"
    epochs = f"{metrics['epochs']} epochs, " if "epochs" in metrics else ""
    targets = f"targets {metrics['target_acc']:.2%}, " if "target_acc" in metrics else ""
    run = Run(result)
    test = Metric(run.metric_name("test")).words if "metric" in run.settings else "test"
    attacker = "" if run.is_clean else f"; the attacker {attacker_line(run.threat)}"
    return (
        f"{name}: {targets}{test} {run.value('test'):.2%}, validation {run.value('val'):.2%}, "
        f"{epochs}{metrics['run_seconds']:.1f} s{attacker}"
    )


def one_screen(result: Result, path: Path, wandb: str | None) -> str:
    config, metrics, origin = result["config"], result["metrics"], result["provenance"]
    solver, attack, spent = config["solver"], config["attack"], result["perturbation"]
    run = Run(result)
    rows = {
        "dataset": config["dataset"]["name"] + (" (generated)" if origin["generated"] else ""),
        "model": f"{config['model']['name']}, seed {config['seed']}",
        "defence": _defence(config["defense"]),
        "attack": f"{attack['name']}, {config['protocol']['name']}",
    }
    if spent.get("budget"):
        rows["attack"] += _size(run, spent)
    if not run.is_clean:
        rows["attacker"] = attacker_line(run.threat)
    if solver["name"] is not None:
        values = [f"{key} {solver[key]}" for key in ("beta", "T", "step_size") if solver[key]]
        rows["solver"] = ", ".join([solver["name"], *values])
    rows["device"] = (
        f"{origin['device']}, {origin['kernels']} kernels, threads: {origin['threads']}"
    )
    if "epochs" in metrics:
        rows["training"] = (
            f"{metrics['epochs']} epochs of {metrics['epoch_seconds'] * 1e3:.1f} ms, "
            f"best at {metrics['best_epoch']}"
        )
    if chosen := [key for key in metrics if key.startswith("chosen_")]:
        values = [f"{key.removeprefix('chosen_')}={metrics[key]}" for key in chosen]
        rows["search"] = f"{', '.join(values)}, chosen by {config['train']['monitor']}"
    if result["status"] == "ok":
        if "metric" in run.settings:
            rows["score"] = Metric(result["task"]["metric"]).words
        rows["validation"] = f"{run.value('val'):.2%}"
        if run.value("clean_test") is not None:
            rows["clean test"] = f"{run.value('clean_test'):.2%}"
        for key in (x for x in metrics if x.startswith("test_")):
            rows[Metric(key).words] = f"{metrics[key]:.2%}"
        if "target_acc" in metrics:
            rows["on the targets"] = _targets(metrics, spent["targets"])
        if "certified_score" in metrics:
            rows["certified"] = _certified(run)
        if "exact_share" in metrics:
            rows["exact"] = f"for {metrics['exact_share']:.2%} of the graphs"
        if certified := run.curve("certified_by_flips"):
            shares = (
                f"{x:.2%} at {flips}" for flips, x in enumerate(certified) if flips in (1, 2, 5)
            )
            rows["certified"] = f"{', '.join(shares) or 'none at 1'}, by flips"
        if "floor_model" in metrics:
            rows["floor"] = _floor(metrics, run)
    else:
        rows[result["status"]] = result["error"]
    rows["result"] = str(path)
    rows["W&B"] = wandb or "not logged"
    return "\n".join(f"{name:<14} {value}" for name, value in rows.items())


def _defence(defense: Config) -> str:
    """Its name, and then each setting that has an effect."""
    own = {key: x for key, x in flatten(defense).items() if x is not None}
    shown = (key for key in own if key.rpartition(".")[2] not in ("name", "_target_"))
    return ", ".join([defense["name"], *(f"{key} {own[key]}" for key in shown)])


def _targets(metrics: Config, count: int) -> str:
    text = f"{metrics['target_acc']:.2%} of {count}, and {metrics['clean_target_acc']:.2%} clean"
    if "success_rate" in metrics:
        text += f"; success rate {metrics['success_rate']:.2%}"
    if "certified_target_acc" in metrics:
        text += f"; {metrics['certified_target_acc']:.2%} certified"
    return text


def _certified(run: Run) -> str:
    from fgnn.results.certificates import certified_at  # NumPy would slow every start

    return (
        f"{certified_at(run, 1, 0):.2%} against 1 addition, {certified_at(run, 0, 1):.2%} against "
        f"1 deletion; score {run.value('certified_score'):.2f}; "
        f"{run.value('abstain_share'):.2%} abstain"
    )


def _floor(metrics: Config, run: Run) -> str:
    score, name = (
        metrics[f"floor_{run.record['task']['metric']}"],
        FLOOR_NAMES[metrics["floor_model"]],
    )
    caveat = "; no floor under this attack on the features" if run.attacks_features else ""
    return f"{score:.2%}, by the {name}, which reads no edge{caveat}"


def _size(run: Run, spent: Config) -> str:
    if run.threat["kind"] == "edges" and run.budget_key == "attack.rate":
        return f", rate {run.budget}: {spent['spent']} flips ({spent['source']})"
    if run.is_targeted:
        return f": {spent['spent']} of {spent['budget']} flips ({spent['source']})"
    if run.threat["kind"] == "injection":
        return f": {spent['nodes']} nodes with {spent['spent']} edges"
    size = "" if run.budget is None else f", {budget_text(run.threat['unit'], run.budget)}"
    return f"{size}: {spent['spent']:.4g} of a budget of {spent['budget']}"
