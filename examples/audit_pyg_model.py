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

# %% [markdown]
# ## The graph and the model
#
# The graph is small and generated, so its numbers say nothing about real data. For those, load
# `"cora"`, or use any PyG `Data` that has training, validation and test masks.
#
# A model that has seen the attacked nodes can remember its answers for them, and would seem robust.
# So `holdout` draws the targets, and gives a training graph without them.

# %%
training, data = fgnn.holdout(fgnn.load_dataset("cora_like", nodes=600), seed=0)


class Net(torch.nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.mlp = MLP([in_channels, 16, out_channels], dropout=0.5, norm=None)
        self.propagate = APPNP(K=5, alpha=0.2)

    # Gradient attacks on the edges differentiate the output with respect to edge_weight.
    def forward(self, x, edge_index, edge_weight=None):
        return self.propagate(self.mlp(x), edge_index, edge_weight)


model = fgnn.train(Net, training)  # or train it with your own loop

# %% [markdown]
# ## The verdict
#
# The attacker may flip 5% or 10% of the edges at the targets. A tuned GCN meets the same attack.
# Without `threats=`, the audit changes features and injects nodes too.

# %%
audit = fgnn.audit(model, data, trained_on=training, threats=["edges"])
print(audit.verdict)
edges = audit.outcomes["edges"]
print(edges.outcome, edges.gap, edges.interval)

# %% [markdown]
# One training and sixty targets give a wide interval. `fgnn.audit(Net, data)` on the whole data
# trains five seeds, each with targets of its own, and narrows it.
#
# ## The plot
#
# The gap is the mean distance between the two curves under attack. To be more robust, the model
# must also lose less than the GCN. The floor reads no edge: below its line, the graph does more
# harm than good. `audit.to_html("audit.html")` also shows what the attack did.

# %%
table = audit.table.sort_values("budget")

figure, axes = plt.subplots(layout="constrained")
axes.plot(table.budget, table.score, "o-", label="Net")
axes.plot(table.budget, table.gcn, "ks:", label="GCN")
axes.plot(table.budget, table.mlp, "--", color="grey", label="Floor")
axes.set(xlabel="Flips, as a share of the edges at the targets", ylabel="Accuracy on the targets")
axes.legend()
figure.savefig("audit.png")
