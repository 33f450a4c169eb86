"""The simulation catches what would pass on a CPU and break on a card."""

import pytest
import torch

from fgnn import kernels
from fgnn.models import gcn

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("simulated")]

RUN = "run device=cuda dataset.nodes=60 dataset.features=32 train.epochs=6 model=gcn"


@pytest.fixture
def plant(monkeypatch):
    """Puts a function of GCN's propagated state in its place."""
    propagate = gcn.propagate
    monkeypatch.setattr(kernels, "distrust", lambda device: None)
    return lambda fault: monkeypatch.setattr(gcn, "propagate", lambda *x: fault(propagate(*x)))


def host_draw(x):
    return x + torch.rand(x.shape, generator=torch.Generator(), device=x.device)


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (lambda x: x + torch.zeros(x.shape), "on the same device"),
        (lambda x: x + float(x.detach().numpy().mean()), "to numpy"),
        (host_draw, "generator"),
    ],
)
def test_a_tensor_or_generator_of_the_host_fails_the_run(fault, error, plant, fgnn):
    plant(fault)
    assert error in fgnn(RUN).result["error"]


def test_a_wait_for_the_card_loses_the_capture(plant, fgnn):
    plant(lambda x: x / x.abs().max().item())
    assert fgnn(RUN).result["metrics"]["cuda_graph"] == "not tried"


def test_a_wait_that_the_rehearsal_missed_is_a_failed_capture_and_warns(plant, fgnn):
    plant(lambda x: x + 0 * x.sum().item() if torch.cuda.is_current_stream_capturing() else x)
    with pytest.warns(UserWarning, match="cannot be captured"):
        result = fgnn(RUN).result
    assert (result["status"], result["metrics"]["cuda_graph"]) == ("ok", "failed")
    assert "could not be captured" in result["warnings"][0]


def test_python_in_a_step_is_not_replayed(plant, fgnn):
    calls = []
    plant(lambda x: calls.append(None) or x)
    counts = []
    for epochs in (6, 12):
        fgnn(RUN.replace("epochs=6", f"epochs={epochs}"))
        counts.append(len(calls))
    assert counts[1] == 2 * counts[0]
