name: polblogs
_target_: fgnn.data.published.load
source: polblogs
split_seed: null  # Pro-GNN's stored split; a number draws another
