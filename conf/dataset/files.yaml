# Your own graph. docs/own-data.md has the formats and the layouts.
name: files
_target_: fgnn.data.files.load
path: null  # a folder with nodes.csv and edges.csv, or one file that holds a whole graph
nodes_file: null  # the table with the labels, if it has another name
edges_file: null  # the same for the edges
features_file: null  # a third table, with a row of features for each node
id_column: null  # a column's name or its number from 1; without ids, row_from_0 or row_from_1
label_column: null  # a column, an attribute, an array, or an array's column as in info:2
edge_columns: null  # [source,target] or [source,target,weight], by names or numbers
edge_array: null  # the edges' list or matrix in a file of arrays, if it has another name
skip_columns: null  # the columns of nodes or features that are no features, such as [name]
decimal: null  # point or comma, where the numbers do not tell
encoding: null  # of the text files, such as cp1251, where the guess is wrong
separator: null  # one character, or tab or space
header: null  # true, false, or the tables that have one, such as [nodes,edges]
split_seed: null  # the data's own split if it has one; a number draws one
split_index: null  # which of several stored splits; the first by default
weights: null  # ignore; or max, mean or sum, for an edge that is listed with several
largest_component: false
scale: null  # of the features: rows (1-norm 1) or columns (mean 0, variance 1)
unlabelled: null  # the labels that mean "no label", such as [NA]
