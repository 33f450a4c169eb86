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
def always_brief(brief_attacks, brief_surrogates, monkeypatch):
    """These tests ask where the work is done, and not how well."""
    monkeypatch.setattr("fgnn.defenses.smoothing.ATTACK_DRAWS", 2)
