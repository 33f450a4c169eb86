import pytest

from fgnn.evaluation import runtime


@pytest.fixture
def gpu():
    """The real card, or with --simulate-gpu the simulated one."""
    return runtime.choose_device("cuda")
