import os
import subprocess
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
import torch

from fgnn import kernels
from fgnn.kernels import cpu, selection, selfcheck
from fgnn.kernels.tuned import Tuned
from tests.kernels import cases

needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="Triton is not installed")


def without_a_card(command, root, **environment):
    arguments = [sys.executable, "-m", "tests.kernels.triton_without_a_card", command]
    options = {"env": os.environ | environment, "capture_output": True, "text": True}
    done = subprocess.run(arguments, cwd=root, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@needs_triton
def test_kernels_match_portable_in_the_interpreter(pytestconfig):
    out = without_a_card("interpret", pytestconfig.rootpath, TRITON_INTERPRET="1")
    assert out == "72 cases match\n"


@needs_triton
def test_kernels_compile_for_ampere_and_hopper(pytestconfig):
    kept = pytestconfig.cache.mkdir("triton")  # Triton compiles again what has changed
    out = without_a_card("compile", pytestconfig.rootpath, TRITON_CACHE_DIR=str(kept))
    names = ["_aggregate", "_backward_columns", "_backward_rows", "_entry_dots", "_forward"]
    assert out.splitlines() == [f"{name} sm_{card}" for name in names for card in (80, 90)]


def test_selfcheck_passes_right_kernels_and_leaves_the_random_stream_alone():
    state = torch.get_rng_state()
    with torch.no_grad():
        selfcheck.check_against_portable(Tuned(cpu), torch.device("cpu"))
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("wrong", range(4))
def test_a_wrong_gradient_makes_the_card_use_the_portable_path(wrong, monkeypatch):
    def faulty_backward(*arguments):
        return [
            x * 1.1 if i == wrong else x for i, x in enumerate(cpu.diffuse_backward(*arguments))
        ]

    faulty = SimpleNamespace(**vars(cpu) | {"diffuse_backward": faulty_backward})
    monkeypatch.setattr(kernels, "gpu", faulty, raising=False)
    with pytest.warns(UserWarning, match="(?s)portable path runs.*not close"):
        assert selection._triton.__wrapped__(torch.device("cpu")) is None


@pytest.mark.gpu
@pytest.mark.parametrize("kind", cases.GRAPHS)
@pytest.mark.parametrize("sizes", cases.SIZES)
@pytest.mark.parametrize("operation", cases.OPERATIONS)
def test_kernels_match_portable_on_the_card(operation, sizes, kind):
    tuned = selection.tuned_for(torch.ones(1, device="cuda"))
    cases.assert_matches_portable(tuned, operation, kind, sizes, 0, nodes=300, device="cuda")
