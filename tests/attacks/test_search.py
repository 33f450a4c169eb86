"""The discrete search, against an exhaustive one and against annealing with exact updates."""

import numpy as np
import pytest
import torch

import fgnn
from benchmarks.annealer import anneal
from fgnn.attacks import WorstCase
from fgnn.attacks.modification.candidates import Candidates
from fgnn.attacks.modification.search.probes import Prober
from fgnn.attacks.modification.search.search import Search
from fgnn.data.synthetic import generate
from fgnn.graph.pairs import no_pairs
from fgnn.models import GCN
from fgnn.tasks import NODES
from fgnn.tasks.examples import examples_of
from fgnn.threats.edges import Flips, apply_flips
from fgnn.training.loop import train
from fgnn.training.settings import Training
from fgnn.training.victim import Victim


def trained(nodes):
    data, model = generate(nodes=nodes), GCN(128, 4)
    train(model, *examples_of(data.graph, data.split, data.labels), Training(40))
    return data, Victim(model).freeze()


def left(data, victim, pairs):
    outputs = victim.outputs(apply_flips(data.graph, Flips(pairs), pairs.shape[1]))
    return NODES.score(outputs[data.split.test], data.labels[data.split.test])


def searched(data, victim, budget, rounds, start=None):
    nodes = data.split.test
    prober = Prober(victim, Candidates(data.graph), nodes, data.labels[nodes], NODES)
    start = no_pairs() if start is None else start
    return Search(prober, budget, np.random.default_rng(0)).run(start, rounds)


def test_it_finds_the_best_single_flip():
    data, victim = trained(50)
    best = min(left(data, victim, x[:, None]) for x in torch.combinations(torch.arange(50)))
    assert (
        left(data, victim, searched(data, victim, 1, 60)) == best < left(data, victim, no_pairs())
    )


def test_it_comes_near_the_annealer_spends_its_budget_and_ranks_its_flips():
    data, victim = trained(400)
    nodes, pairs = data.split.test, searched(data, victim, 24, 150)
    reference = anneal(victim.model, data.graph, nodes, data.labels[nodes], 24, 20_000)
    assert left(data, victim, reference) < left(data, victim, no_pairs()) - 0.08
    assert left(data, victim, pairs) <= left(data, victim, reference) + 0.01
    assert pairs.shape[1] == 24
    assert left(data, victim, pairs[:, :8]) < left(data, victim, pairs[:, -8:])


def test_it_goes_on_from_a_good_smaller_set_which_its_first_rounds_undo():
    data, victim = trained(400)
    smaller = searched(data, victim, 60, 150)
    larger = searched(data, victim, 66, 300, smaller)
    assert larger.shape[1] == 66
    assert left(data, victim, larger) < left(data, victim, smaller) - 0.01


def test_more_effort_makes_more_queries_and_is_not_answered_from_the_cache():
    data = fgnn.load_dataset("synthetic", nodes=60)
    model = fgnn.train(GCN, data, epochs=20)
    usual, double = (fgnn.attack(model, data, WorstCase(0.01, effort=x)) for x in (None, 2))
    assert double.perturbation["queries"] / usual.perturbation["queries"] == pytest.approx(2, 0.2)


@pytest.mark.parametrize(
    "settings",
    [
        "attack.effort=0",
        "attack.effort=1.5",
        "attack.effort=2 protocol=poisoning",
        "attack.effort=2 attack.target_nodes=[3] attack.flips=1",
        "attack.effort=2 dataset=synthetic_graphs",
    ],
)
def test_an_effort_that_would_be_less_or_have_no_effect_is_refused(fgnn, settings):
    done = fgnn(f"run model=gcn attack=worst_case {settings}")
    assert done.status != 0
    assert "attack.effort" in done.err


def test_a_budget_between_two_rungs_is_spent_and_a_single_flip_does_harm():
    data = fgnn.load_dataset("synthetic", nodes=100)
    model = fgnn.train(GCN, data, epochs=60)
    rates = 0.006, 0.07, 0.05, 0.1
    single, between, *rungs = (fgnn.attack(model, data, WorstCase(x)) for x in rates)
    assert single.perturbation["spent"] == 1
    assert single.score < single.clean_score
    assert between.perturbation["spent"] == between.perturbation["budget"] == 17
    assert between.score <= np.interp(17, [12, 25], [x.score for x in rungs]) + 0.025
