# Your own graphs, in the layout of TUDataset. See docs/graphs.md.
name: tu
_target_: fgnn.data.tu.read
path: ???  # a folder or a zip file
