"""`fgnn.train` and `fgnn.attack`."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

import pandas as pd
import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from fgnn.api.arguments import (
    NEED_TRANSFORM,
    Defenses,
    Given,
    Model,
    check_attack,
    check_training,
    scenario,
    session,
    with_attack,
    with_node_rows,
)
from fgnn.attacks import Attack
from fgnn.attacks.base import default_protocol
from fgnn.data.collection import is_collection
from fgnn.data.convert import attacked_data
from fgnn.errors import SettingError, check_choice
from fgnn.evaluation import steps
from fgnn.evaluation.filtering import Filter
from fgnn.evaluation.outcome import Outcome
from fgnn.evaluation.protocols import Evasion, Holdout, Poisoning
from fgnn.evaluation.scenario import Scenario
from fgnn.evaluation.targets import node_columns
from fgnn.metrics import METRICS
from fgnn.models.adapter import unwrapped
from fgnn.models.prepared import Prepared, Transform
from fgnn.results.certificates import certified_accuracy
from fgnn.results.threats import attacker_line
from fgnn.training.victim import Victim

PROTOCOLS = {"evasion": Evasion(), "holdout": Holdout(), "poisoning": Poisoning()}


@dataclass(frozen=True)
class AttackResult:
    """What `fgnn.attack` found.

    Attributes:
        metric: `accuracy`, `balanced_accuracy` or `auc`.
        clean_score: That metric on the test nodes without the attack, as a fraction.
        score: The same under the attack. If each target has its own copy of the graph, it is the
            mean over the copies.
        clean_accuracy: The accuracy that goes with `clean_score`, whatever the metric.
        accuracy: That which goes with `score`.
        attacker: In one line, what it saw and knew, and when it acted.
        protocol: `evasion`, `holdout` or `poisoning`.
        perturbation: The attack's `budget`, and how much of it was `spent`.
        sees_test_labels: Whether the attack's threat model gave it the test labels.
        warnings: Reasons to doubt the accuracy.
        threat: The whole threat model, as a stored result has it.
        data: The attacked graph with all attributes, before any defence or transform. It has the
            flips of all targets together, also where each was scored on its own copy. For a set of
            graphs it is a list, with one for each row of `graphs`.
        nodes: A row for each test node: its `node` number, `label` and clean `degree`, and its
            `clean_prediction`, `clean_margin`, `prediction` and `margin`. A margin is the label's
            logit minus the best other. An attack with targets has a row for each of those, which
            also has its `budget`, the flips that it `spent`, and their other ends as `partners`.
        clean_target_accuracy: On the targets without the attack. None if it has no targets.
        target_accuracy: The same under the attack.
        success_rate: The share of the rightly classified targets that the attack has turned.
        certificate: For a smoothed model under evasion, the `table` of `fgnn.api.certify`. The
            `nodes` of targets then say which are right and `certified` against the attack.
        auc: With two classes, the ROC AUC that goes with `accuracy`.
        graphs: For a set of graphs, in place of `nodes`: a row for each attacked `graph`, with its
            `label`, `nodes`, `edges` and `budget`, its predictions and margins, and the changes
            that it has `spent`: the pairs `added` and `deleted`, and the nodes with their new
            `kinds`. `fewest_flips` is the size of the smallest set that was found to turn it, 0 if
            it was wrong anyway, or missing. It `withstands` every set of up to so many, as all were
            tried. `exact` says that no attack within the budget does more. The search stops at the
            first set that turns a graph, unless the metric is `auc`. Under `HashVote`,
            `certified_flips` is how many provably leave it right.
        certified_accuracy: Under `HashVote`, the share of the graphs that are right and certified
            for their budget.
    """

    metric: str
    clean_score: float
    score: float
    clean_accuracy: float
    accuracy: float
    attacker: str
    protocol: str
    perturbation: dict[str, Any]
    sees_test_labels: bool
    warnings: list[str]
    threat: dict[str, Any] = field(repr=False)
    data: Any = field(repr=False)
    nodes: pd.DataFrame = field(repr=False)
    clean_target_accuracy: float | None = None
    target_accuracy: float | None = None
    success_rate: float | None = None
    certificate: pd.DataFrame | None = field(default=None, repr=False)
    auc: float | None = None
    graphs: pd.DataFrame | None = field(default=None, repr=False)
    certified_accuracy: float | None = None


def train(
    model: Model,
    data: Given,
    *,
    seed: int = 0,
    metric: str | None = None,
    defense: Defenses = None,
    transform: Transform | None = None,
    device: str | torch.device | None = None,
    **settings: Any,
) -> nn.Module:
    """Train a copy of `model` with Adam, and return it as it was in its best epoch.

    The result is in evaluation mode, on the device of `data`, and includes the defence. It takes
    the graph after `transform`, unless a defence comes before that: then it includes both.

    Args:
        model: A module, which goes on from its weights, or a class or function that builds one,
            from (in_channels, out_channels) or from nothing. `seed` draws a built one's weights.
        data: Training sees the labels in its `train_mask`; those in `val_mask` choose the epoch.
            For graphs, give (train, val), or one sequence, of which a ninth is for validation.
        seed: Of all that the model and the defence draw.
        metric: `accuracy`, `balanced_accuracy` or `auc`: the score that chooses the epoch, unless
            `monitor` names another. By default `data.metric`, or else the accuracy.
        defense: One of `fgnn.defenses`, your own, or a list of them.
        transform: Your preparation of the graph: a function from a `Data` to another with the same
            nodes, such as `T.SIGN(2)`. It runs anew on each graph, after the defence.
        device: Where to compute. By default where the module is, or else on a GPU if there is one.
        **settings: `epochs`, `lr`, `weight_decay`, `patience`, `monitor`, `burn_in`, `search` and
            `batch_size`, as under `train` on the command line, and with this model's defaults.
    """
    training = check_training(settings, needed=True)
    with session(model, data, device, transform, metric=metric, is_tested=False) as setup:
        job, _ = scenario(model, setup, defense, training, seed)
        graph, defend = job.dataset.graph, Filter(job.recipe)
        victim, _ = job.recipe.fit(*job.recipe.examples(graph, defend))
        doubts = steps.doubts(job, victim, defend(graph).to(setup.device), defend)
    warn(doubts)
    module, stack = unwrapped(victim.model), job.recipe.defense
    module.zero_grad()
    if stack.has("transform"):
        module = Victim(module, stack, seed=seed, classifies_graphs=job.dataset.has_graphs)
    elif isinstance(module, Prepared) and setup.preparation:
        NEED_TRANSFORM.add(module := module.model)
    first = setup.graphs.originals[0] if setup.graphs else cast(Data, data)
    module.to(next((x.device for _, x in first if isinstance(x, Tensor)), None)).eval()
    return module


def attack(
    model: Model,
    data: Given,
    attack: Attack,
    *,
    seed: int = 0,
    metric: str | None = None,
    protocol: str | None = None,
    defense: Defenses = None,
    transform: Transform | None = None,
    new_edges: Mapping[str, Any] | None = None,
    device: str | torch.device | None = None,
    **settings: Any,
) -> AttackResult:
    """Attack `model`, and score it on `data.test_mask` before and after.

    Args:
        model: A trained module that takes a `Data`, or its attributes by their names, and returns
            logits. Or, as poisoning needs, a class or function that builds one, as for `train`.
        data: One graph with `x`, `edge_index` or `adj_t`, `y` and the masks, before `transform`.
            Or graphs with a `y` each, in a sequence, a PyG dataset or a loader. A trained model is
            attacked on all of them. A built one needs (train, val, test), or gets 80/10/10.
        attack: One of `fgnn.attacks`, or your own.
        seed: Of the attack, and of the training if there is one.
        metric: As for `train`. It is also what the attack aims at, and the result's `score`.
        protocol: `evasion` attacks the trained model; `poisoning` trains on the attacked graph.
            `holdout` is evasion at the test nodes that `fgnn.holdout` hides with this seed. By
            default a module meets evasion, and a function the attack's own protocol.
        defense: As for `train`. A module from `train` has its defence already.
        transform: As for `train`.
        new_edges: What an added edge carries, such as `{"edge_type": 0}`. For an attribute that it
            does not name, the attacker chooses the value of a real edge. Its weight is the median.
        device: As for `train`.
        **settings: Those of `train`, for a model that is built here.
    """
    check_choice("protocol", protocol, (None, *PROTOCOLS))
    is_trained = isinstance(model, nn.Module)
    training = check_training(settings, needed=not is_trained)
    check_attack(attack, "attack")
    if protocol == "poisoning" and (is_trained or not attack.can_poison):
        raise SettingError(
            "protocol='poisoning' trains anew, so give `model` as a function that builds it."
            if is_trained
            else f"{type(attack).__name__} attacks a trained model: give protocol='evasion'."
        )
    if protocol == "holdout" and is_trained:
        raise SettingError(
            "protocol='holdout' hides the targets in training, and a module is taken as trained. "
            "Give `model` as a function that builds it. Or take `training, data` from "
            "fgnn.holdout(data), train on the first, and attack the second."
        )
    evades = is_trained or is_collection(data)
    protocol = protocol or ("evasion" if evades else default_protocol(attack))
    run = PROTOCOLS[protocol]
    with session(model, data, device, transform, new_edges, is_trained, metric) as setup:
        attack = with_node_rows(attack, data)
        setup = replace(setup, dataset=run.draw(setup.dataset, seed))
        job = with_attack(*scenario(model, setup, defense, training, seed, run.stage), attack)
        outcome = run(job)
        before, of_clean = _without_attack(job, outcome)
        graphs = setup.graphs
        attacked = (
            graphs.attacked(outcome) if graphs else attacked_data(data, outcome.attacked.graph)
        )
    metrics, score = of_clean | outcome.findings.metrics, setup.task.metric
    warn(outcome.findings.warnings)
    return AttackResult(
        metric=next(name for name, stored in METRICS.items() if stored == score),
        clean_score=metrics[f"clean_test_{score}"],
        score=metrics[f"test_{score}"],
        clean_accuracy=metrics["clean_test_acc"],
        accuracy=metrics["test_acc"],
        attacker=attacker_line(job.threat.describe()),
        protocol=protocol,
        perturbation=outcome.findings.perturbation,
        sees_test_labels=attack.sees_test_labels(),
        warnings=outcome.findings.warnings,
        threat=job.threat.describe(),
        data=attacked,
        nodes=pd.DataFrame() if graphs else _nodes(job, outcome, before),
        clean_target_accuracy=metrics.get("clean_target_acc"),
        target_accuracy=metrics.get("target_acc"),
        success_rate=metrics.get("success_rate"),
        certificate=certificate_table(outcome),
        auc=metrics.get("test_auc"),
        graphs=graphs and graphs.table(outcome),
        certified_accuracy=metrics.get("certified_test_acc") if graphs else None,
    )


def _without_attack(job: Scenario, outcome: Outcome) -> tuple[Tensor, dict[str, float]]:
    """The outputs of a victim that has met no attack, and its scores unless `outcome` has them."""
    if job.stage == "evasion" and outcome.clean_outputs is not None:
        return outcome.clean_outputs, {}
    if outcome.clean_outputs is None or "draws" in outcome.findings.metrics:
        clean = steps.clean_answers(job)[1]
    else:
        clean = outcome.clean_outputs[None]
    return clean[0], steps.scores(job, clean, "clean_test")


def warn(doubts: list[str]) -> None:
    """At the line that called fgnn."""
    for doubt in dict.fromkeys(doubts):
        warnings.warn(doubt, stacklevel=3)


def certificate_table(outcome: Outcome) -> pd.DataFrame | None:
    """The run's certified accuracy by additions and deletions, if it has one."""
    if outcome.certificate is None:
        return None
    accuracy = certified_accuracy(outcome.findings.curves)
    return pd.DataFrame(accuracy).rename_axis(index="additions", columns="deletions")


def _nodes(job: Scenario, outcome: Outcome, clean_outputs: Tensor) -> pd.DataFrame:
    """`AttackResult.nodes`. The `clean_outputs` are of a victim that has met no attack."""
    if not (columns := outcome.findings.nodes):
        nodes = job.dataset.split.test.sort().values
        columns = node_columns(job, nodes, clean_outputs[nodes], outcome.outputs[nodes])
    frame = pd.DataFrame({name: column.numpy() for name, column in columns.items()})
    if flips := outcome.attacked.targeted:
        frame["partners"] = [flips.partners(node).tolist() for node in frame.node]
    return frame
