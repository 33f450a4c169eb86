"""Each suite yields the header of its table, and then its rows."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from benchmarks.growth import growth

Rows = Iterator[list[str]]

SHARES = ("in dense products", "in kernels")  # of fgnn's epoch, on the CPU
POISONED = "attack=metattack attack.rate=0.25"
CASES = {
    "cora-f_grand": "dataset=cora model=f_grand",
    "cora-f_graphcon": "dataset=cora model=f_graphcon solver.T=4",
    "cora-f_graphbel": "dataset=cora model=f_graphbel",
    "citeseer-f_grand": "dataset=citeseer model=f_grand",
    "citeseer-f_graphbel": "dataset=citeseer model=f_graphbel",
    "pubmed-f_grand": "dataset=pubmed model=f_grand",
    "pubmed-f_graphbel": "dataset=pubmed model=f_graphbel",
    "pubmed-f_graphcon": "dataset=pubmed model=f_graphcon",
}


def python(*arguments: str, check: bool = True) -> str:
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if check and done.returncode:
        raise SystemExit(f"{' '.join(arguments)} failed:\n{done.stderr}")
    return done.stdout


def in_turn(options: Namespace, *sides: str, module: str = "epoch") -> list[dict[str, float]]:
    """Each side's medians over the rounds. Taking turns spreads the machine's drift evenly."""
    commands = [
        ["-m", f"benchmarks.{module}", *side.split(), f"device={options.device}"] for side in sides
    ]
    rounds = [[json.loads(python(*x)) for x in commands] for _ in range(options.rounds)]
    return [
        {key: statistics.median(run[key] for run in runs) for key in runs[0]}
        for runs in zip(*rounds, strict=True)
    ]


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:.1f}"


def against_plain(options: Namespace, cases: dict[str, str]) -> Rows:
    yield ["case", "plain ms", "fgnn ms", "faster by", "plain MB", "fgnn MB", *SHARES]
    for name, case in cases.items():
        run = f"{case} {POISONED} threads=1"
        peer, ours = in_turn(options, f"plain 5 {run}", f"fgnn 20 {run}")
        times = ms(peer["seconds"]), ms(ours["seconds"])
        memory = (f"{side['above_import']:.0f}" for side in (peer, ours))
        shares = (f"{ours[key]:.0%}" if key in ours else "" for key in SHARES)
        yield [name, *times, f"{peer['seconds'] / ours['seconds']:.1f}×", *memory, *shares]


def epochs(options: Namespace) -> Rows:
    """An epoch of the fractional models against plain PyG. MB: the peak above the imports."""
    return against_plain(options, CASES)


def layers(options: Namespace) -> Rows:
    """An epoch of the baselines on Cora against PyG's layers."""
    cases = {x: f"dataset=cora model={x}" for x in ("gcn", "gat", "sage")}
    # The shares count only the products that the fractional models make.
    return (row[: -len(SHARES)] for row in against_plain(options, cases))


def robust_models(options: Namespace) -> Rows:
    """An epoch of the leaderboard's newer models against GCN's, on the clean graph."""
    yield ["dataset", "model", "ms", "times GCN's", "peak MB"]
    models = ("gcn", "appnp", "gprgnn", "soft_median_gdc", "rung", "rung model.penalty=l1")
    for dataset in ("cora", "pubmed"):
        runs = (f"fgnn 20 dataset={dataset} model={x} threads=1" for x in models)
        sides = in_turn(options, *runs)
        for model, side in zip(models, sides, strict=True):
            ratio = f"{side['seconds'] / sides[0]['seconds']:.1f}×"
            yield [dataset, model, ms(side["seconds"]), ratio, f"{side['peak']:.0f}"]


def threads(options: Namespace) -> Rows:
    """An epoch on two threads against one."""
    yield ["case", "one thread ms", "two threads ms", "faster by"]
    for name in ("pubmed-f_grand", "pubmed-f_graphcon"):
        runs = (f"fgnn 15 {CASES[name]} {POISONED} threads={count}" for count in (1, 2))
        one, two = (side["seconds"] for side in in_turn(options, *runs))
        yield [name, ms(one), ms(two), f"{one / two:.2f}×"]


def scale(options: Namespace) -> Rows:
    """170,000 generated nodes and 1.2 million edges at T = 10, against a tenth of that."""
    yield ["model", "tenth ms", "whole ms", "time", "whole peak MB", "memory above imports"]
    for model in ("f_grand", "f_graphbel", "f_graphcon"):
        runs = (
            f"fgnn {repeats} model={model} solver.T=10 threads=1 "
            f"dataset.nodes={17_000 * size} dataset.edges={120_000 * size}"
            for size, repeats in ((1, 10), (10, 3))
        )
        tenth, whole = in_turn(options, *runs)
        slower, larger = (f"{whole[key] / tenth[key]:.1f}×" for key in ("seconds", "above_import"))
        times = ms(tenth["seconds"]), ms(whole["seconds"])
        yield [model, *times, slower, f"{whole['peak']:.0f}", larger]


def inference(options: Namespace) -> Rows:
    """Fractional against integer-order inference on Cora, at T = 10 and h = 1."""
    from benchmarks.solvers import inference_seconds

    yield ["model", "integer ms", "fractional ms", "ratio"]
    for model in ("grand", "graphbel", "graphcon"):
        integer, fractional = inference_seconds(model, options.device)
        yield [model, ms(integer), ms(fractional), f"{fractional / integer:.2f}×"]


def solver(options: Namespace) -> Rows:
    """`fgnn.solve`, forward and backward, against fdeint and torchdiffeq on one thread."""
    from benchmarks.solvers import solve_seconds

    yield ["peer", "state", "steps", "peer ms", "fgnn ms", "faster by"]
    for peer in ("fdeint", "torchdiffeq"):
        for rows, steps in ((2485, 25), (4, 200)):
            theirs, ours = solve_seconds(peer, rows, steps)
            yield [peer, f"{rows}×64", str(steps), ms(theirs), ms(ours), f"{theirs / ours:.1f}×"]


def attacks(options: Namespace) -> Rows:
    """Attacks and defences on Cora against DeepRobust, on one thread."""
    from benchmarks.structure import COMPARISONS, compare

    yield ["work", "DeepRobust s", "fgnn s", "faster by"]
    for name in COMPARISONS:
        theirs, ours = compare(name, options.rounds)
        yield [name, f"{theirs:.2f}", f"{ours:.3f}", f"{theirs / ours:.0f}×"]


def prbcd(options: Namespace) -> Rows:
    """PR-BCD against PyG's, on one thread, with the same GCN, labels and size of block."""
    yield ["case", "PyG s", "fgnn s", "faster by", "PyG leaves", "fgnn leaves", "PyG MB", "fgnn MB"]
    large = "dataset.nodes=170000 dataset.edges=1200000 train.epochs=30 attack.block_size=250000"
    cases = {
        "Cora, 10%": ("3 dataset=cora attack.rate=0.1", 125, 50),
        "170,000 nodes, 1%": (f"1 {large} attack.rate=0.01", 15, 15),
    }
    for name, (run, their_steps, our_steps) in cases.items():
        sides = (
            f"pyg {run} attack.iterations={their_steps}",
            f"fgnn {run} attack.iterations={our_steps}",
        )
        peer, ours = both = in_turn(options, *sides, module="prbcd")
        yield [
            name,
            *(f"{side['seconds']:.1f}" for side in both),
            f"{peer['seconds'] / ours['seconds']:.1f}×",
            *(f"{side['accuracy']:.2%}" for side in both),
            *(f"{side['peak']:.0f}" for side in both),
        ]


def queries(options: Namespace) -> Rows:
    """A query of the ensemble on Cora, against building the graph for a whole pass."""
    from benchmarks.search import query_seconds
    from fgnn.models import APPNP, GAT, GCN, RUNG

    yield ["model", "whole pass ms", "query ms", "faster by"]
    for kind in (GCN, RUNG, APPNP, GAT):
        whole, cheap = query_seconds(kind, options.rounds)
        yield [kind.__name__, ms(whole), f"{cheap * 1e3:.2f}", f"{whole / cheap:.1f}×"]


def annealer(options: Namespace) -> Rows:
    """What the ensemble leaves of a GCN, against annealing with exact updates."""
    from benchmarks.search import against_annealer

    yield ["graph", "flips", "clean", "annealer", "ensemble", "annealer's moves"]
    cases = {"cora": [0.001, 0.05], "citeseer": [0.05], "pubmed": [0.00625]}
    for name, rates in cases.items():
        for flips, *accuracies, moves in against_annealer(name, rates):
            yield [name, str(flips), *(f"{x:.1%}" for x in accuracies), str(moves)]


def eva(options: Namespace) -> Rows:
    """The ensemble on Cora-ML with hidden test nodes, as a mean of five splits."""
    from benchmarks.search import on_evas_split

    yield ["rate", "effort", "clean", "ensemble", "most queries"]
    cases = [(0.02, None), (0.02, 6), (0.05, None), (0.05, 3), (0.1, None), (0.15, None)]
    found = [on_evas_split(seed, cases) for seed in range(5)]
    for (rate, effort), *splits in zip(cases, *found, strict=True):
        *accuracies, counts = zip(*splits, strict=True)
        means = (f"{statistics.fmean(x):.1%}" for x in accuracies)
        yield [f"{rate:.0%}", str(effort or 1), *means, str(max(counts))]


def large_ensemble(options: Namespace) -> Rows:
    """The ensemble at 1% on 170,000 generated nodes, on one thread."""
    found = json.loads(python("-m", "benchmarks.search"))
    yield ["flips", "clean", "ensemble", "seconds", "peak MB"]
    accuracies = (f"{found[key]:.1%}" for key in ("clean", "accuracy"))
    yield [str(found["spent"]), *accuracies, f"{found['seconds']:.0f}", f"{found['peak']:.0f}"]


def large_attack(options: Namespace) -> Rows:
    """Exact Metattack on Pubmed, on one thread."""
    measured = json.loads(python("-m", "benchmarks.structure"))
    yield ["seconds a flip", "peak MB"]
    yield [f"{measured['seconds']:.1f}", f"{measured['peak']:.0f}"]


def nettack(options: Namespace) -> Rows:
    """A flip of Nettack against DeepRobust's on the same surrogate, in processor time."""
    from benchmarks.nettack import inputs, ours, theirs

    yield ["graph", "DeepRobust ms", "fgnn ms", "faster by", "same flips at", "peak MB"]
    given = inputs("cora", options.rounds)
    (slow, expected), (fast, found) = theirs(*given), ours(*given)
    same = f"{sum(map(list.__eq__, expected, found))} of {len(found)} targets"
    yield ["Cora", ms(slow), ms(fast), f"{slow / fast:.0f}×", same, ""]
    large = json.loads(python("-m", "benchmarks.nettack", "pubmed"))
    peak = f"{large['peak']:.0f}, and {large['before']:.0f} before the flips"
    yield ["Pubmed", "", ms(large["seconds"]), "", "", peak]


def smoothing(options: Namespace) -> Rows:
    """The votes of a certificate on Cora, in processor time on one thread."""
    from benchmarks.smoothing import sample_seconds

    yield ["model", "seconds for 10,000 samples"]
    for model in ("gcn", "f_grand", "f_graphcon", "f_graphbel", "st_sparse_gcn", "rung"):
        yield [model, f"{10_000 * sample_seconds(model, options.device):.0f}"]


def graphs(options: Namespace) -> Rows:
    """The attack on a PyG GCN for NCI1's graphs, against PyG's PR-BCD on each, on one thread."""
    from benchmarks.graphs import against_prbcd

    yield ["flips", "clean", "PyG s", "fgnn s", "faster by", "PyG leaves", "fgnn leaves"]
    for flips, clean, slow, fast, theirs, ours in against_prbcd([1, 2]):
        times = f"{slow:.1f}", f"{fast:.1f}", f"{slow / fast:.0f}×"
        yield [str(flips), f"{clean:.1%}", *times, f"{theirs:.1%}", f"{ours:.1%}"]


def exact_graphs(options: Namespace) -> Rows:
    """The attack on GIN: NCI1 against an exhaustive search, and the largest graph of PROTEINS."""
    from benchmarks.graphs import against_exhaustion

    yield ["case", "found"]
    x = against_exhaustion()
    yield ["NCI1's test tenth, 1 flip", f"{x['seconds']:.0f} s, exact for {x['exact']:.1%}"]
    left = f"leaves {x['search']:.1%}, and the exhaustive search {x['exhaustive']:.1%}"
    yield [f"its {x['small']} small graphs, 2 flips", left]
    x = json.loads(python("-m", "benchmarks.graphs"))
    peak = f"{x['seconds']:.0f} s; peak {x['peak']:.0f} MB, and {x['before']:.0f} before"
    yield [f"a protein of {x['nodes']} nodes, 5 flips", peak]


def injection(options: Namespace) -> Rows:
    """A step of PGD-GIA against GCN on Cora, against plain PyG that encodes all nodes anew."""
    from benchmarks.injection import step_seconds

    theirs, ours = step_seconds(options.rounds)
    yield ["plain ms", "fgnn ms", "faster by"]
    yield [ms(theirs), ms(ours), f"{theirs / ours:.1f}×"]


def attack_memory(options: Namespace) -> Rows:
    """The peak of whole runs at the full budget, with few steps and epochs, which add nothing."""
    yield ["dataset", "attack", "victim", "peak MB"]
    attacks = [f"{x} attack.steps=2" for x in ("pgd_gia", "tdgia", "metagia")]
    cases = [(data, x) for data in ("computers", "pubmed") for x in attacks]
    for data, attack in [*cases, ("pubmed", "prbcd attack.iterations=2")]:
        for victim in ("gcn attack.white_box=false", "f_graphbel attack.white_box=true"):
            run = f"dataset={data} attack={attack} model={victim} train.epochs=1"
            run += " attack.knows_labels=false"  # so that it aims at all test nodes
            peak = json.loads(python("-m", "benchmarks.injection", *run.split()).splitlines()[-1])
            yield [data, attack.split()[0], victim.replace(" attack.", ", "), f"{peak:.0f}"]


def commands(options: Namespace) -> Rows:
    """The wall time of commands, and the fixed cost of a job in a sweep with W&B offline."""
    yield ["command", "seconds"]
    with tempfile.TemporaryDirectory() as folder:

        def seconds(command: str, check: bool = True) -> float:
            start = time.perf_counter()
            python("-m", "fgnn", *command.format(folder).split(), check=check)
            return time.perf_counter() - start

        def median(command: str, check: bool = True) -> str:
            return (
                f"{statistics.median(seconds(command, check) for _ in range(options.rounds)):.2f}"
            )

        yield ["run --help", median("run --help")]
        yield ["run with an unknown key", median("run solver.bta=1 output_dir={}", check=False)]
        sweep = "run -m dataset=cora train.epochs=1 wandb.mode=offline rerun=true output_dir={} "
        seconds(sweep + "seed=0")  # compiles the kernels, if need be
        one, many = seconds(sweep + "seed=0"), seconds(sweep + "seed=range(41)")
        yield ["one more job of one epoch in a sweep", f"{(many - one) / 40:.2f}"]
        copy_results(Path(folder), 1000)
        yield ["report on 1,000 results", median("report {}/copies")]


def copy_results(folder: Path, count: int) -> None:
    result = json.loads(next(folder.rglob("result.json")).read_text())
    for number in range(count):
        result["id"], result["config"]["seed"] = str(number), number % 10
        result["config"]["solver"]["T"] = number // 10
        path = folder / "copies" / str(number) / "result.json"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(result))


_ALL = (
    *(epochs, layers, robust_models, threads, scale, inference, solver),
    *(attacks, prbcd, queries, annealer, eva, large_ensemble, large_attack, nettack, smoothing),
    *(graphs, exact_graphs, injection, attack_memory, commands, growth),
)
SUITES = {suite.__name__: suite for suite in _ALL}
