import warnings
from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import MagicMock, call

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from fgnn import Solver, kernels, models
from fgnn.errors import DivergedError
from fgnn.tasks.examples import Examples
from fgnn.training import loop
from fgnn.training.loop import epoch_step, predict, train
from fgnn.training.replay import WARM_UP, Replay
from fgnn.training.settings import Training

MODELS = {
    "f_grand": lambda: models.GRAND(128, 4, Solver(0.6, 3, 1)),
    "f_graphbel": lambda: models.GraphBel(128, 4, Solver(0.6, 3, 1)),
    "f_graphcon": lambda: models.GraphCON(128, 4, Solver(0.6, 3, 1)),
    "corrector": lambda: models.GraphCON(128, 4, Solver(0.6, 1, 0.5, "corrector")),
    "grand": lambda: models.GRAND(128, 4, Solver(1, 3, 1)),
    "gcn": lambda: models.GCN(128, 4),
    "gat": lambda: models.GAT(128, 4),
    "rgcn": lambda: models.RGCN(128, 4),
    "sage": lambda: models.GraphSAGE(128, 4),
}


def examples(dataset):
    graph, split = dataset.graph, dataset.split
    return [Examples.select(graph, nodes, dataset.labels) for nodes in (split.train, split.val)]


@pytest.mark.parametrize(("monitor", "best"), [("val_acc", 2), ("val_loss", 4)])
def test_the_first_best_epoch_is_restored_after_patience_runs_out(
    monitor, best, small, monkeypatch
):
    model = torch.nn.Linear(1, 1)
    script = enumerate([(5, 1), (4, 9), (3, 9), (2, 8), (2, 7), (6, 7), (6, 7), (0, 20)], 1)

    def step():
        number, (val_loss, correct) = next(script)
        model.bias.data.fill_(number)
        return torch.tensor([1.0, val_loss, correct])

    monkeypatch.setattr(loop, "epoch_step", lambda *_: step)
    history = train(model, *examples(small), Training(patience=3, monitor=monitor))
    assert (history.best.number, model.bias.item(), len(history.epochs)) == (best, best, best + 3)


@pytest.mark.parametrize("name", MODELS)
def test_the_restored_model_scores_its_recorded_validation_accuracy(name, small):
    model, val = MODELS[name](), small.split.val
    history = train(model, *examples(small), Training(epochs=30))
    correct = predict(model, small.graph)[val] == small.labels[val]
    assert correct.sum().item() / len(val) == history.best.val_score > 0.5


def test_a_blow_up_is_an_error_and_not_an_accuracy(small):
    model = models.GRAND(128, 4, Solver(1, 1e9, 1e8))
    with pytest.raises(DivergedError):
        train(model, *examples(small), Training(epochs=3))
    with pytest.raises(DivergedError):
        predict(model, small.graph)


@pytest.mark.parametrize("path", ["auto", "portable"])
@pytest.mark.parametrize("name", MODELS)
def test_an_epoch_reads_nothing_back_from_the_device(name, path, small):
    waiting = {"_local_scalar_dense", "nonzero", "masked_select", "_unique2", "equal", "lift_fresh"}
    seen = set()

    class Record(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.add(function.overloadpacket.__name__)
            return function(*args, **kwargs or {})

    with kernels.use(path):
        step = epoch_step(MODELS[name](), *examples(small), Training())
        step()
        with Record():
            step()
    assert "_fused_adam_" in seen
    assert not seen & waiting


@pytest.fixture
def card(monkeypatch):
    """Stands in for torch.cuda, to test what `Replay` decides and not what CUDA does."""
    card = MagicMock()
    card.stream = card.graph = lambda *_, **__: nullcontext()
    card.current_device.return_value = 0
    monkeypatch.setattr(
        "fgnn.training.replay.torch",
        SimpleNamespace(cuda=card, device=torch.device, OutOfMemoryError=torch.OutOfMemoryError),
    )
    monkeypatch.setattr("fgnn.training.replay._side_stream", MagicMock())
    monkeypatch.setattr(kernels, "distrust", card.distrust)
    return card


def test_replay_takes_over_after_the_warm_up(card):
    step = MagicMock()
    replay = Replay(step)
    for _ in range(10):
        replay()
    assert (step.call_count, card.CUDAGraph().replay.call_count) == (WARM_UP + 1, 10 - WARM_UP)


def test_a_step_that_waits_is_never_captured(card):
    def step():
        if card.set_sync_debug_mode.call_count == 1:
            warnings.warn("called a synchronizing CUDA operation", stacklevel=1)
        return "ran"

    replay = Replay(step)
    assert [replay() for _ in range(6)] == ["ran"] * 6
    card.CUDAGraph.assert_not_called()


@pytest.mark.parametrize(("error", "distrusts"), [(RuntimeError, 1), (torch.OutOfMemoryError, 0)])
def test_a_failed_capture_warns_and_falls_back(error, distrusts, card):
    replay = Replay(MagicMock(side_effect=[1, 2, 3, error("capture"), 4, 5]))
    with pytest.warns(UserWarning, match="cannot be captured"):
        assert [replay() for _ in range(5)] == [1, 2, 3, 4, 5]
    assert card.distrust.call_args_list == [call(torch.device("cuda", 0))] * distrusts
