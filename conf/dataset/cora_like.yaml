# A generated graph with Cora's classes, degrees, homophily and sparse features. Needs no network.
name: cora_like
_target_: fgnn.data.cora_like.generate
