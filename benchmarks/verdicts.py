"""How often the audit calls a plain GCN more robust than its own.

    python -m benchmarks.verdicts docs/speed/verdicts.csv

Each GCN is trained once, which leaves the audit the most noise. A row is appended as soon as it is
known, and a repeated command goes on from the rows that are there.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import pandas as pd
import torch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import GCN

import fgnn
from fgnn.evaluation.auditing.plan import THREATS

WIDTHS, DECAYS = (16, 32, 64, 128), (0, 1e-4, 5e-4, 1e-3, 5e-3)
DRAWS = 2  # of the targets, which the GCNs share, and with them the controls' runs


def build(in_channels: int, out_channels: int, hidden: int, library: str) -> nn.Module:
    if library == "fgnn":
        return fgnn.models.GCN(in_channels, out_channels, hidden)
    model: nn.Module = GCN(in_channels, hidden, 2, out_channels, dropout=0.5)
    return model


def judge(
    data: Data, seed: int, hidden: int, decay: float, threats: list[str]
) -> Iterator[dict[str, object]]:
    """One GCN's row for each threat. One of each width is PyG's, whose first weights differ."""
    library = "pyg" if seed % 6 == 0 else "fgnn"
    builder = partial(build, hidden=hidden, library=library)
    outcomes = {}
    if evasive := [x for x in threats if x != "poisoning"]:
        training, held = fgnn.holdout(data, seed=seed % DRAWS)
        model = fgnn.train(builder, training, seed=seed, weight_decay=decay)
        audit = fgnn.audit(model, held, trained_on=training, threats=evasive, seeds=[seed])
        outcomes |= audit.outcomes
    if "poisoning" in threats:
        audit = fgnn.audit(builder, data, threats=["poisoning"], seeds=[seed], weight_decay=decay)
        outcomes |= audit.outcomes
    for threat, found in outcomes.items():
        row = {"seed": seed, "library": library, "hidden": hidden, "decay": decay, "threat": threat}
        row |= {"outcome": found.outcome, "reasons": " ".join(found.why)}
        yield row | {name: str(getattr(found, name)) for name in ("clean", "loss", "attacked")}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path)
    parser.add_argument("--dataset", default="cora")
    parser.add_argument("--threats", nargs="+", choices=THREATS, default=THREATS)
    options = parser.parse_args(arguments)
    torch.set_num_threads(1)
    data, path = fgnn.load_dataset(options.dataset), options.csv
    path.parent.mkdir(parents=True, exist_ok=True)
    done = set(pd.read_csv(path).set_index(["threat", "seed"]).index) if path.exists() else set()
    for seed, setting in enumerate(product(WIDTHS, DECAYS)):
        due = [x for x in options.threats if (x, seed) not in done]
        for row in judge(data, seed, *setting, due):
            pd.DataFrame([row]).to_csv(path, mode="a", header=not path.exists(), index=False)
    rows = pd.read_csv(path)
    print(pd.crosstab(rows.threat, rows.outcome).to_string())


if __name__ == "__main__":
    main()
