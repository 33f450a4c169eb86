name: synthetic
_target_: fgnn.data.synthetic.generate
nodes: 1000
edges: null  # 2.5 times the nodes
features: 128
classes: 4
homophily: 0.9
words: 12
signal: 0.3
graph_seed: 0
split_seed: 0
