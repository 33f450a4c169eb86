"""How the time and memory of a report, and of reading a table, grow with ten times the input.

python -m benchmarks.growth report|table FOLDER   measures one, and prints one line of JSON
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.memory import peak_megabytes

ONE_RUN = "run model=f_grand dataset.nodes=100 train.epochs=1 kernels=portable wandb.mode=disabled"


def growth(options: Namespace) -> Iterator[list[str]]:
    """Processor time and peak memory above the imports, at full size and at a tenth, once each."""
    yield ["work", "tenth s", "whole s", "time", "tenth MB", "whole MB", "memory"]
    cases = {
        "report on 30,000 runs of distinct β and learning rates": ("report", write_runs, 30_000),
        "a table of 5,000,000 edges among 500,000 nodes": ("table", write_tables, 5_000_000),
    }
    for name, (work, write, size) in cases.items():
        tenth, whole = (in_own_process(work, write, x) for x in (size // 10, size))
        row = [name]
        for key, digits in (("seconds", 1), ("megabytes", 0)):
            row += [f"{x[key]:.{digits}f}" for x in (tenth, whole)]
            row.append(f"{whole[key] / tenth[key]:.1f}×")
        yield row


def in_own_process(work: str, write: Callable[[Path, int], None], size: int) -> dict[str, float]:
    """Write an input of this `size`, and measure the `work` on it."""
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), size)
        command = [sys.executable, "-m", "benchmarks.growth", work, folder]
        done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
        return json.loads(done.stdout.splitlines()[-1])


def write_runs(folder: Path, count: int) -> None:
    """Copies of one real result, each with other settings, as a random search leaves them."""
    command = [sys.executable, "-m", "fgnn", *ONE_RUN.split(), f"output_dir='{folder}'"]
    subprocess.run(command, capture_output=True, check=True)
    result, rng = json.loads(next(folder.rglob("result.json")).read_text()), random.Random(0)
    for number in range(1, count):
        result["id"] = f"{number:016x}"
        result["config"]["solver"]["beta"] = rng.uniform(0.1, 1)
        result["config"]["train"]["lr"] = 10 ** rng.uniform(-4, -1)
        result["metrics"] |= {"test_acc": rng.random(), "val_acc": rng.random()}
        (run := folder / "runs" / result["id"]).mkdir()
        (run / "result.json").write_text(json.dumps(result))


def write_tables(folder: Path, edges: int) -> None:
    """Random edges among a tenth as many nodes, which have two features."""
    nodes, rng = range(edges // 10), random.Random(0)
    with (folder / "nodes.csv").open("w") as file:
        file.write("id,label,a,b\n")
        file.writelines(f"{x},{x % 5},{rng.random():.4f},{rng.random():.4f}\n" for x in nodes)
    with (folder / "edges.csv").open("w") as file:
        file.write("source,target\n")
        for _ in range(10):
            ends = (rng.choices(nodes, k=len(nodes)) for _ in range(2))
            file.writelines(map("{},{}\n".format, *ends))


def measure(work: str, folder: str) -> dict[str, float]:
    """The processor time of the `work`, and how far it raises this process's peak memory."""
    if work == "table":
        from fgnn.data.files import load
    else:
        import fgnn.report.sections  # noqa: F401  (so that the import is not measured)
        from fgnn.cli import main

    before, start = peak_megabytes(), time.process_time()
    if work == "table":
        load(folder)
    elif main(["report", folder, "--out", f"{folder}/report.md"]):
        raise SystemExit("The report failed.")
    return {"seconds": time.process_time() - start, "megabytes": peak_megabytes() - before}


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
