# %% [markdown]
# # Audit a PyG model
#
# Does an APPNP resist flipped edges better than a GCN? This example trains one, attacks it, prints
# a verdict and plots the accuracy. It needs no network and no GPU. Run it as a script, or cell by
# cell in VS Code or Jupytext.

# %%
import matplotlib.pyplot as plt
import torch
from torch_geometric.nn import APPNP, MLP

import fgnn
from fgnn.attacks import PRBCD, RandomFlips, WorstCase

# %% [markdown]
# ## The graph and the model
#
# The graph is small and generated, so its numbers say nothing about real data. For those, load
# `"cora"`, or use any PyG `Data` that has training, validation and test masks.

# %%
data = fgnn.load_dataset("cora_like", nodes=300)


class Net(torch.nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.mlp = MLP([in_channels, 16, out_channels], dropout=0.5, norm=None)
        self.propagate = APPNP(K=5, alpha=0.2)

    # Gradient attacks on the edges differentiate the output with respect to edge_weight.
    def forward(self, x, edge_index, edge_weight=None):
        return self.propagate(self.mlp(x), edge_index, edge_weight)


model = fgnn.train(Net, data)  # or train it with your own loop

# %% [markdown]
# ## The verdict
#
# Each attack may flip 2.5% or 5% of the edges. A GCN and an MLP face the same attacks. Without
# `attacks=`, the audit tries larger budgets, perturbed features and injected nodes too.

# %%
attacks = [
    attack
    for rate in (0.025, 0.05)
    for attack in (
        RandomFlips(rate),
        PRBCD(rate, white_box=False, block_size=5000),  # transferred: made for a surrogate GCN
        WorstCase(rate),  # adaptive: an ensemble of attacks made for the model itself
    )
]
audit = fgnn.audit(model, data, attacks=attacks)
print(audit.verdict)

# %% [markdown]
# A trained model is a single seed, so this verdict has no confidence interval.
# `fgnn.audit(Net, data)` trains three seeds, and gives one.
#
# ## The plot
#
# The verdict is the mean distance between the two adaptive curves, so a lead on the clean graph
# counts too. The other curves show how much a weaker attack overstates the robustness. The MLP
# reads no edge: below its line, the graph does more harm than good.

# %%
table = audit.table
clean = table[table.threat == "none"].iloc[0]

figure, axes = plt.subplots(layout="constrained")
for attack, rows in table[table.threat == "edges"].groupby("attack"):
    budgets = [0, *rows.budget]
    axes.plot(budgets, [clean.accuracy, *rows.accuracy], "o-", label=f"Net, {attack}")
    if "adaptive" in attack:
        axes.plot(budgets, [clean.gcn, *rows.gcn], "ks:", label=f"GCN, {attack}")
axes.axhline(clean.mlp, color="grey", linestyle="--", label="MLP")
axes.set(xlabel="Flips, as a share of the edges", ylabel="Test accuracy")
axes.legend()
figure.savefig("audit.png")
