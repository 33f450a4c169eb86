import pytest

from fgnn.attacks.modification import meta_pgd
from fgnn.attacks.modification.ensemble import members, queries, student
from fgnn.attacks.modification.meta import unrolled
from fgnn.evaluation import runtime
from tests.gpu.simulation import card


@pytest.fixture
def gpu():
    """The real card, or with --simulate-gpu the simulated one."""
    return runtime.choose_device("cuda")


@pytest.fixture
def simulated():
    """The simulation's state, for what a real card cannot be made to do."""
    if card.device is None:
        pytest.skip("needs --simulate-gpu")
    return card


@pytest.fixture(autouse=True)
def brief_attacks(monkeypatch):
    """The ensemble has no settings, and the same code runs in 3 steps as in 100."""
    ascent, search = members.Ascent, queries.LocalSearch.run
    for module in (members, meta_pgd):
        monkeypatch.setattr(module, "Ascent", lambda steps, *rest: ascent(min(steps, 3), *rest))
    monkeypatch.setattr(queries.LocalSearch, "run", lambda self, rounds: search(self, 2))
    monkeypatch.setattr(student, "EPOCHS", 3)
    monkeypatch.setattr(unrolled, "MAX_EPOCHS", 3)
