import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import fgnn
from fgnn import kernels
from fgnn.errors import SettingError
from fgnn.graph import SparseMatrix
from fgnn.kernels import cpu, portable
from fgnn.kernels.cpu.jit import Kernel, lanes
from fgnn.kernels.cpu.recurrence import sum_earlier
from fgnn.kernels.cpu.simd import exp, load, store
from fgnn.kernels.tuned import Tuned
from tests.kernels import cases


@pytest.mark.parametrize("kind", cases.GRAPHS)
@pytest.mark.parametrize("sizes", cases.SIZES)
@pytest.mark.parametrize("operation", cases.OPERATIONS)
def test_floats_match_portable(operation, sizes, kind):
    for seed in range(4):
        cases.assert_matches_portable(Tuned(cpu), operation, kind, sizes, seed)


@pytest.mark.parametrize("kind", cases.GRAPHS)
@pytest.mark.parametrize("operation", cases.OPERATIONS)
def test_doubles_match_portable(operation, kind):
    for seed in range(4):
        case = operation, kind, cases.SIZES[1], seed
        cases.assert_matches_portable(Tuned(cpu), *case, dtype=torch.float64)


@pytest.mark.parametrize("operation", cases.OPERATIONS)
def test_two_threads_match_portable_and_repeat_exactly(operation):
    torch.set_num_threads(2)
    case = operation, "weighted", cases.SIZES[0], 0
    cases.assert_matches_portable(Tuned(cpu), *case, nodes=3000)
    runs = [cases.evaluate(Tuned(cpu), *case, 3000, torch.float32, "cpu") for _ in range(2)]
    torch.testing.assert_close(*runs, rtol=0, atol=0)
    assert torch.get_num_threads() == 2


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("band", [2, 14])
@pytest.mark.parametrize("shape", [(1100, 64), (3, 7)])
def test_sum_over_earlier_states(shape, band, threads):
    torch.set_num_threads(threads)
    coupling = torch.rand(14, 14).tril(-1).triu(-band) / band
    terms, states = torch.randn(14, *shape), torch.full((14, *shape), torch.nan)
    states[0] = terms[0]
    for k in range(1, 14):
        sum_earlier(states, coupling, k, [shape[0]] * 14)
        states[k] += terms[k]
    expected = torch.linalg.solve(torch.eye(14) - coupling, terms.flatten(1))
    torch.testing.assert_close(states.flatten(1), expected)


def test_vector_exp_is_accurate_and_keeps_nan():
    def loop(count, x, out, width):
        for i in range(count):
            store(out, i, exp(load(x, i, width)))

    x = torch.cat(
        [torch.linspace(-86, 20, 10_000), torch.tensor([0, -1e30, -torch.inf, torch.nan])]
    )
    out = torch.empty_like(x)
    Kernel(loop)(len(x) // 4, x, out, lanes(4))
    torch.testing.assert_close(out, x.double().exp().float(), rtol=3e-7, atol=0, equal_nan=True)


@pytest.mark.parametrize("operation", [kernels.diffuse, kernels.beltrami])
def test_a_nan_state_is_not_hidden(operation):
    adjacency = SparseMatrix.from_entries(
        torch.tensor([0]), torch.tensor([1]), torch.ones(1), (2, 2)
    )
    x = torch.tensor([[1.0], [torch.nan]]).repeat(1, 64)
    out = operation(adjacency, x, torch.ones(32, 64), torch.ones(32), 4, torch.tensor(1.0))
    assert out[0].isnan().all()


def test_mismatched_shapes_never_reach_a_kernel():
    adjacency = cases.draw_adjacency("plain", 5, torch.float32)
    with pytest.raises(SettingError, match="cannot multiply"):
        kernels.aggregate(adjacency, torch.ones(4, 64))
    with pytest.raises(SettingError, match="cannot multiply"):
        kernels.aggregate(adjacency.with_values(torch.ones(1)), torch.ones(5, 64))


def test_choice_of_kernels():
    assert kernels.name(torch.device("cpu")) == "numba"
    with kernels.use("portable"):
        assert kernels.name(torch.device("cpu")) == "portable"
    assert kernels.tuned_for(torch.ones(2, dtype=torch.bfloat16)) is None


WORKER = """
import sys, torch
from fgnn.kernels.cpu import recurrence
torch.set_num_threads(1)
for width in sys.argv[1].split():
    states = torch.ones(2, 1, int(width))
    recurrence.sum_earlier(states, torch.full((2, 2), 3.0), 1, [1, 1])
    assert (states[1] == 3).all()
misses = recurrence._own_group._serial._dispatcher.stats.cache_misses
print(sum(misses.values()), recurrence.__file__)
"""


def test_workers_share_one_compilation_when_the_install_cannot_be_written(tmp_path):
    package = shutil.copytree(
        Path(fgnn.__file__).parent, tmp_path / "fgnn", ignore=shutil.ignore_patterns("__pycache__")
    )
    (package / "kernels/cpu/__pycache__").touch()  # unlike permissions, this also stops root
    environment = os.environ | {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "xdg")}
    environment.pop("NUMBA_CACHE_DIR", None)

    def compilations(*widths):
        options = {"cwd": tmp_path, "env": environment, "stdout": subprocess.PIPE, "text": True}
        workers = [subprocess.Popen([sys.executable, "-c", WORKER, x], **options) for x in widths]
        lines = [worker.communicate()[0] for worker in workers]
        assert all(str(package) in line for line in lines)
        return sum(int(line.split()[0]) for line in lines)

    assert compilations("64 3", "3 64") == 2
    assert compilations("64 3") == 0


@pytest.mark.parametrize("levels", [3, 10**6])
def test_medians_and_largest_entries_match_sorting_despite_ties(levels):
    x = (torch.rand(50, 32) * levels).floor() / levels
    x[1] = x[0].nextafter(torch.ones(32))
    columns, weights = torch.randint(50, (200, 9)), torch.randint(4, (200, 9)).float()
    weights[:, 0] += 1
    medians = [
        x.gather(0, columns.gather(1, path.median_places(columns, weights, x)))
        for path in (cpu, portable)
    ]
    torch.testing.assert_close(*medians, rtol=0, atol=0)
    for count in (1, 7, 50):
        places = cpu.largest_places(x, count)
        assert (places.diff() > 0).all()
        assert x.t().gather(1, places).sort(descending=True)[0].equal(x.t().topk(count).values)
