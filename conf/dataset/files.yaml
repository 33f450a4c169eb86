# Your own graph. docs/own-data.md has the formats and the layouts.
name: files
_target_: fgnn.data.files.load
path: null  # a folder with nodes.csv and edges.csv, or one file that holds a whole graph
nodes_file: null  # the table with the labels, if it has another name
edges_file: null  # the same for the edges
id_column: null  # of the nodes' table: a column's name, or its number from 1
label_column: null  # the same, or the name of an attribute or an array
edge_columns: null  # [source,target] or [source,target,weight], by names or numbers
skip_columns: null  # the columns of the nodes' table that are no features, such as [name]
decimal: null  # point or comma, where the numbers do not tell
split_seed: null  # the data's own split if it has one; a number draws one
split_index: null  # which of several stored splits; the first by default
weights: null  # ignore; or max, mean or sum, for an edge that is listed with several
largest_component: false
scale: null  # of the features: rows (1-norm 1) or columns (mean 0, variance 1)
unlabelled: null  # the labels that mean "no label", such as [NA]
