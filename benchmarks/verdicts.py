"""How often the audit calls a plain GCN more robust than its own.

    python -m benchmarks.verdicts docs/speed/verdicts.csv

Each GCN is trained once, which leaves the audit the most noise. A row is appended as soon as it is
known, and a repeated command goes on from the rows that are there.
"""

import argparse
import time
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


def judge(data: Data, seed: int, hidden: int, decay: float, threat: str) -> dict[str, object]:
    """One GCN's row for one threat. Every third is PyG's, which starts from other weights."""
    library, start = "pyg" if seed % 3 == 0 else "fgnn", time.process_time()
    builder = partial(build, hidden=hidden, library=library)
    if threat == "poisoning":
        audit = fgnn.audit(builder, data, threats=[threat], seeds=[seed], weight_decay=decay)
    else:
        training, data = fgnn.holdout(data, seed=seed % DRAWS)
        model = fgnn.train(builder, training, seed=seed, weight_decay=decay)
        audit = fgnn.audit(model, data, trained_on=training, threats=[threat], seeds=[seed])
    found = audit.outcomes[threat]
    row = {"seed": seed, "library": library, "hidden": hidden, "decay": decay, "threat": threat}
    gaps = {"clean": found.clean, "loss": found.loss, "attacked": found.attacked}
    row |= {"outcome": found.outcome, "reasons": " ".join(found.why)}
    row |= {name: str(x) for name, x in gaps.items()}
    return row | {"cpu_seconds": round(time.process_time() - start)}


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
    for threat, (seed, setting) in product(options.threats, enumerate(product(WIDTHS, DECAYS))):
        if (threat, seed) not in done:
            row = pd.DataFrame([judge(data, seed, *setting, threat)])
            row.to_csv(path, mode="a", header=not path.exists(), index=False)
    rows = pd.read_csv(path)
    print(pd.crosstab(rows.threat, rows.outcome).to_string())


if __name__ == "__main__":
    main()
