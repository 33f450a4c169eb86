name: synthetic_graphs
_target_: fgnn.data.synthetic_graphs.generate
