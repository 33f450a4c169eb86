# Your own graph. docs/own-data.md has the layouts.
name: files
_target_: fgnn.data.files.load
path: ???  # an npz file, a saved PyG Data, or a folder with nodes.csv and edges.csv
split_seed: null  # the data's own split if it has one; a number draws one
split_index: null  # which of several stored splits; the first by default
weights: null  # ignore; or max, mean or sum, for an edge that is listed with several
largest_component: false
scale: null  # of the features: rows (1-norm 1) or columns (mean 0, variance 1)
unlabelled: null  # the labels that mean "no label", such as [NA]
skip_columns: null  # the columns of nodes.csv that are no features, such as [name]
decimal: null  # point or comma, where the numbers do not tell
