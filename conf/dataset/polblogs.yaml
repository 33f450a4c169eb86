name: polblogs
_target_: fgnn.data.published.load
source: polblogs
split_seed: null  # Pro-GNN's stored split; a number draws another
split_method: null  # or mujkanovic, for the splits of that benchmark
