# A generated graph with Cora's classes, degrees, homophily and sparse features. Needs no network.
name: cora_like
_target_: fgnn.data.cora_like.generate
nodes: 1000
graph_seed: 0
split_seed: 0
