# Any PyG dataset: one graph with node labels, or labelled graphs.
# +dataset.KEY=VALUE gives its class an argument.
name: pyg
_target_: fgnn.data.pyg.load
source: ???  # a class and, if it takes one, a name: KarateClub, Planetoid/Cora, module.Class
