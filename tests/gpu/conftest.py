from dataclasses import replace
from functools import partial

import pytest


@pytest.fixture
def gpu():
    """The real card, or with --simulate-gpu the simulated one."""
    from fgnn.evaluation import runtime

    return runtime.choose_device("cuda")


@pytest.fixture
def simulated():
    """The simulation's state, for what a real card cannot be made to do."""
    from tests.gpu.simulation import card

    if card.device is None:
        pytest.skip("needs --simulate-gpu")
    return card


@pytest.fixture(autouse=True)
def always_brief(brief_attacks, monkeypatch):
    """The surrogates too: eight epochs are warmed up, captured and replayed, as 200 are."""
    from fgnn.attacks import surrogate

    monkeypatch.setattr(surrogate, "Training", partial(surrogate.Training, epochs=8))
    monkeypatch.setattr(surrogate, "INDUCTIVE", replace(surrogate.INDUCTIVE, epochs=8))
