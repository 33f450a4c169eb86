# @package _global_
# The models of Table 1 and the graph-free control, on a generated graph. Needs no network.
hydra:
  mode: MULTIRUN
  sweeper:
    name: quickstart
    title: Quickstart
    params:
      protocol: poisoning
      dataset: synthetic
      attack: metattack
      attack.rate: 0,0.1
      model: f_grand,grand,f_graphbel,graphbel,f_graphcon,graphcon,gcn,mlp
      train.epochs: 100
      seed: 0,1
