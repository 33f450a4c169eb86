# @package _global_
# Single nodes under Nettack, and under an attack that is made for each model. See docs/results/nodes.md.
hydra:
  mode: MULTIRUN
  sweeper:
    name: nettack
    title: "Single nodes under attack"
    metric: target_acc
    params:
      dataset: cora
      model: gcn,f_grand,grand,f_graphcon,graphcon,st_sparse_gcn,rung,f_graphbel,graphbel
      seed: range(3)
      # All seeds meet one attacked graph.
      attack.seed: 0
    grids:
      # Pro-GNN's protocol, on its published graphs.
      - {protocol: poisoning, attack: nettack, attack.flips: [0, 5]}
      - {protocol: poisoning, attack: nettack, attack.flips: [1, 2, 3, 4], model: gcn}
      # The original targets, each on its own copy: transferred, and then adaptive.
      - {protocol: evasion, attack: nettack, attack.target_nodes: margin, attack.flips: [0, 1]}
      - {protocol: evasion, attack: worst_case, attack.target_nodes: margin, attack.flips: 1}
