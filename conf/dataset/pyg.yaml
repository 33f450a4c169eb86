# Any PyG dataset of one graph with node labels. +dataset.KEY=VALUE gives its class an argument.
name: pyg
_target_: fgnn.data.pyg.load
source: ???  # a class and, if it takes one, a name: KarateClub, Planetoid/Cora, module.Class
root: null  # PyG's folder for its files; one in the cache by default
split_seed: null  # the data's own split if it has one; a number draws one
split_index: null  # which of several stored splits; the first by default
weights: null  # ignore; or max, mean or sum, for an edge that is listed with several
largest_component: false
scale: null  # of the features: rows (1-norm 1) or columns (mean 0, variance 1)
unlabelled: null  # the labels that mean "no label"
