"""The benchmarks run, each side in a process that has imported nothing else. No time is judged."""

import json
import subprocess
import sys

import pytest

from fgnn.storage import ROOT


@pytest.mark.parametrize(
    ("side", "figure"),
    [
        ("epoch fgnn 1 model=f_grand", "in kernels"),
        ("epoch plain 1 model=f_grand", "above_import"),
        ("prbcd pyg 1 train.epochs=5 attack.iterations=5 attack.block_size=500", "accuracy"),
    ],
)
def test_a_side_is_measured(side, figure):
    run = f"benchmarks.{side} dataset.nodes=200 threads=1 device=cpu".split()
    command = [sys.executable, "-m", *run]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {"seconds", "peak", figure} <= set(json.loads(done.stdout))
