# @package _global_
# Table 1's models and the graph-free control, on a graph generated with Cora's statistics.
# Needs no network.
hydra:
  mode: MULTIRUN
  sweeper:
    name: quickstart
    title: Quickstart
    params:
      protocol: poisoning
      dataset: cora_like
      attack: metattack
      attack.rate: 0,0.1
      model: f_grand,grand,f_graphbel,graphbel,f_graphcon,graphcon,gcn,mlp
      train.epochs: 100
      seed: 0,1
      # All seeds meet one attacked graph.
      attack.seed: 0
