# @package _global_
# Which model and defence does best on the published 25% graphs, by validation accuracy?
hydra:
  mode: MULTIRUN
  sweeper:
    name: audit_defenses
    title: "Models and defences under Metattack at 25%"
    metric: val_acc,test_acc
    params:
      protocol: poisoning
      dataset: cora,citeseer
      attack: metattack
      attack.source: published
      attack.rate: 0.25
      seed: 0,1,2
      # All seeds meet one attacked graph.
      attack.seed: 0
    grids:
      - model: f_grand,f_graphbel,f_graphcon,gcn
        defense: none,jaccard,svd,gnnguard
      - model: st_sparse_gcn
        defense: none,jaccard,svd
      - model: mlp
        defense: none
