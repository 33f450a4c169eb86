"""What fgnn promises of a GPU: attacks stay on it, replays are right, and faults are explained."""

import threading
import warnings
from dataclasses import replace

import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.utils._python_dispatch import TorchDispatchMode

from fgnn import Solver, attacks, kernels, models
from fgnn.attacks.base import call_checked
from fgnn.attacks.modification.meta.gradient import meta_gradient
from fgnn.attacks.modification.objective import Trace
from fgnn.attacks.target import Target
from fgnn.data.synthetic import generate
from fgnn.models.base import logits_of
from fgnn.models.dropout import Dropout
from fgnn.models.probes import is_same, trial_output
from fgnn.tasks.examples import examples_of
from fgnn.training import replay
from fgnn.training.loop import epoch_step
from fgnn.training.settings import Training
from fgnn.training.victim import Victim
from tests.gpu.simulation import tensors_in

pytestmark = pytest.mark.gpu

NODES = 60
RUN = f"run device=cuda dataset.nodes={NODES} dataset.features=32 train.epochs=6 model=gcn"
BLOCK, INJECTION = {"rate": 0.05, "block_size": 200}, {"nodes": 4, "edges": 3}
# Each with the setting that lengthens its inner loop, and two values of that.
LOOPS = [
    (attacks.PRBCD, BLOCK, "iterations", (2, 5)),
    (attacks.GRBCD, BLOCK, "iterations", (2, 4)),
    (attacks.LRBCD, BLOCK, "iterations", (2, 4)),
    (attacks.MetaPGD, BLOCK, "iterations", (1, 3)),
    (attacks.PGD, {"rate": 0.05}, "iterations", (2, 4)),
    (attacks.MinMax, {"rate": 0.05}, "iterations", (2, 4)),
    (attacks.Metattack, {"inner_steps": 2, "degree_constraint": False}, "rate", (0.01, 0.03)),
    (attacks.FeatureAttack, {"epsilon": 0.1}, "steps", (2, 4)),
    (attacks.PGDInjection, INJECTION, "steps", (2, 4)),
    (attacks.TDGIA, INJECTION, "steps", (2, 4)),
    (attacks.MetaGIA, INJECTION, "steps", (2, 4)),
]
MODELS = {
    "f_grand": lambda: models.GRAND(32, 4, Solver(0.6, 2, 1)),
    "f_graphbel": lambda: models.GraphBel(32, 4, Solver(0.6, 2, 1)),
    "corrector": lambda: models.GraphCON(32, 4, Solver(0.6, 1, 0.5, "corrector")),
    "gcn": lambda: models.GCN(32, 4),
    "gat": lambda: models.GAT(32, 4),
    "sage": lambda: models.GraphSAGE(32, 4),
}


@pytest.fixture(scope="module")
def dataset():
    return generate(nodes=NODES, features=32)


class HostArrays(TorchDispatchMode):
    """Counts the arrays that are `copied` to the host, and those that are `computed` there."""

    copied = computed = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        out = operation(*args, **kwargs or {})
        if any(x.is_cpu and x.numel() >= NODES for x in tensors_in(out)):
            is_copy = not all(x.is_cpu for x in tensors_in(args))
            self.copied, self.computed = self.copied + is_copy, self.computed + (not is_copy)
        return out


def host_arrays(attack, dataset, gpu):
    torch.manual_seed(0)
    victim = Victim(models.GCN(32, 4).to(gpu))
    if hasattr(attack, "white_box"):  # this target has no test labels, and a trained victim
        white_box = not isinstance(attack, attacks.MetaPGD)
        attack = replace(attack, white_box=white_box, knows_labels=False)
    with HostArrays() as counter:
        call_checked(attack, Target.of(dataset, victim=victim, device=gpu), 0)
    return counter


@pytest.mark.parametrize(("kind", "settings", "key", "values"), LOOPS)
def test_a_longer_attack_makes_no_more_arrays_on_the_host(
    kind, settings, key, values, dataset, gpu
):
    short, long = (host_arrays(kind(**settings, **{key: x}), dataset, gpu) for x in values)
    assert long.copied <= short.copied
    # Metattack's degree test keeps the list of edges on the host.
    assert long.computed <= short.computed or kind is attacks.Metattack


@pytest.mark.parametrize("kind", [attacks.PRBCD, attacks.GRBCD, attacks.LRBCD])
def test_a_step_of_a_block_attack_waits_at_most_five_times(kind, dataset, gpu, monkeypatch):
    attack = kind(0.1, block_size=500, iterations=10, knows_labels=False)
    target = Target.of(dataset, victim=Victim(models.GCN(32, 4).to(gpu)), device=gpu)
    record, waits = Trace.record, []

    def counting(*arguments):
        waits.append(sum("synchronizing" in str(x.message) for x in caught))
        return record(*arguments)

    monkeypatch.setattr(Trace, "record", counting)
    torch.cuda.set_sync_debug_mode(1)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            call_checked(attack, target, 0)
    finally:
        torch.cuda.set_sync_debug_mode(0)
    assert 0 < torch.tensor(waits).diff()[1:].max() <= 5  # the first also asks if it can climb


def test_a_planted_copy_in_the_inner_loop_is_counted(dataset, gpu, monkeypatch):
    record = Trace.record
    monkeypatch.setattr(Trace, "record", lambda self, loss, x: record(self, loss, x.cpu().to(gpu)))
    short, long = (host_arrays(attacks.PRBCD(**BLOCK, iterations=x), dataset, gpu) for x in (2, 5))
    assert long.copied == short.copied + 3


def test_the_meta_gradient_is_that_of_the_cpu(dataset, gpu):
    start = torch.randn(32, 8) / 6, torch.randn(8, 4) / 3

    def gradient(device):
        train, labels = dataset.split.train.to(device), dataset.labels.to(device)
        weights = tuple(x.to(device) for x in start)
        training = dataset.graph.to(device), train, labels[train], weights, 5
        found = meta_gradient(*training, lambda z: cross_entropy(z, labels))
        return next(found.tiles(NODES))[2].cpu()

    torch.testing.assert_close(gradient(gpu), gradient(torch.device("cpu")), rtol=1e-3, atol=1e-5)


@pytest.mark.filterwarnings("error:.*(portable path|cannot be captured)")
@pytest.mark.parametrize("name", MODELS)
def test_replayed_epochs_match_those_of_the_cpu(name, dataset, gpu):
    def losses(device):
        torch.manual_seed(0)
        model = MODELS[name]().to(device)
        for module in model.modules():
            if isinstance(module, Dropout):
                module.p = 0
        examples = examples_of(dataset.graph.to(device), dataset.split, dataset.labels)
        step = epoch_step(model, *examples, Training())
        return step, [step()[0].item() for _ in range(8)]

    step, found = losses(gpu)
    assert step.capture == "captured"
    assert found == pytest.approx(losses(torch.device("cpu"))[1], rel=0.02)


def test_after_a_failed_capture_the_card_still_draws_and_computes(gpu, monkeypatch):
    monkeypatch.setattr(kernels, "distrust", lambda device: None)

    def step():
        out = torch.rand(100, device=gpu).mean()
        if torch.cuda.is_current_stream_capturing():
            out.item()
        return out

    replayed = replay.Replay(step)
    with pytest.warns(UserWarning, match="cannot be captured"):
        assert len({replayed().item() for _ in range(6)}) == 6
    assert replayed.capture == "failed"


def test_one_stream_warms_up_all_runs(fgnn):
    replay._side_stream.cache_clear()
    assert [fgnn(f"{RUN} seed={seed}").status for seed in (0, 1)] == [0, 0]
    calls = replay._side_stream.cache_info()
    assert (calls.misses, calls.hits) == (1, 2 * (replay.WARM_UP + 1) - 1)


def test_an_attack_that_outgrows_the_card_fails_alone_and_names_its_setting(
    fgnn, simulated, monkeypatch
):
    monkeypatch.setattr(simulated, "largest_tensor", 200_000)
    sweep = f"{RUN} -m attack=prbcd attack.iterations=2 attack.block_size=50000,200"
    done = fgnn(f"{sweep} hydra.sweeper.isolate=false")
    by_size = {x["config"]["attack"]["block_size"]: x for x in done.results}
    assert "ran out of GPU memory. Lower attack.block_size" in by_size[50_000]["error"]
    assert by_size[200]["status"] == "ok"


def test_a_failed_capture_leaves_the_next_run_its_kernels(gpu):
    with kernels.use("auto"):
        kernels.distrust(gpu)
        assert kernels.name(gpu) == "portable"
    assert kernels.name(gpu) == "triton"


def test_an_attack_on_one_victim_is_cached_although_its_logits_round_differently(fgnn, tmp_path):
    for _ in range(2):
        fgnn(f"{RUN.replace('gcn', 'gat')} attack=prbcd attack.iterations=1 attack.block_size=100")
    assert len(list(tmp_path.glob("cache/attacks/*.npz"))) == 1


def test_the_backward_pass_has_another_thread_and_the_same_kernels(gpu):
    seen, x = [], torch.ones(3, device=gpu, requires_grad=True)
    x.register_hook(lambda _: seen.append((threading.get_ident(), kernels.name(gpu))))
    with kernels.use("portable"):
        x.sum().backward()
    ((thread, name),) = seen
    assert (thread != threading.get_ident(), name) == (True, "portable")


def test_a_checkpointed_model_is_attacked_with_the_portable_kernels(fgnn):
    attack = "attack=meta_pgd attack.iterations=1 attack.block_size=100 kernels=portable"
    assert fgnn(f"{RUN} model=soft_median_gdc train.epochs=2 {attack}").result["error"] is None


def test_tf32_is_recorded_and_misleads_no_probe(dataset, gpu, fgnn):
    model, graph = models.GCN(32, 4).to(gpu).eval(), dataset.graph.to(gpu)
    exact = trial_output(model, graph)
    torch.set_float32_matmul_precision("high")
    try:
        assert not is_same(logits_of(model, graph).detach(), exact)
        assert is_same(trial_output(model, graph), exact)
        assert fgnn(RUN).result["provenance"]["matmul_precision"] == "high"
    finally:
        torch.set_float32_matmul_precision("highest")


def test_a_deterministic_run_repeats_itself_exactly(fgnn, output_dir):
    def train(switch):
        line = f"{RUN} model=gat train.epochs=3 kernels=portable save.model=true {switch}"
        origin = fgnn(line).result["provenance"]
        assert origin["deterministic"] == bool(switch)
        state = torch.load(next(output_dir.rglob("model.pt")))["state"]
        return torch.cat([x.flatten() for x in state.values()])

    assert train("deterministic=true").equal(train("deterministic=true"))
    assert not torch.are_deterministic_algorithms_enabled()
    assert not train("").equal(train(""))


def test_a_block_must_fit_the_card_and_not_the_host(fgnn, simulated, monkeypatch):
    line = f"{RUN} attack=prbcd attack.block_size=10000000 dry_run=true"
    monkeypatch.setattr("fgnn.limits.available_memory", lambda: 10**9)
    assert fgnn(line).status == 0
    monkeypatch.setattr(simulated, "free_memory", 2 * 10**9)
    assert "and 2.0 GB are free" in fgnn(line).err
