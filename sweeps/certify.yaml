# @package _global_
# What smoothing certifies for each model, and whether a lower order certifies more. See docs/nodes.md.
hydra:
  mode: MULTIRUN
  sweeper:
    name: certify
    title: "Certified by smoothing"
    metric: certified_score
    report:
      against: solver.beta
      sections: [results, certificates, plots]
    params:
      protocol: evasion
      dataset: cora,citeseer
      defense: smoothing
      defense.samples: 1000
      attack: none
      seed: range(3)
    grids:
      - model: gcn,f_grand,grand,f_graphbel,graphbel,f_graphcon,graphcon,st_sparse_gcn,rung
      - {model: f_grand, solver.beta: [0.2, 0.4, 0.8]}  # at the T of f_grand and grand above
      # The same smoothed models under attack, with one flip at each of the original targets.
      - model: gcn,f_grand,grand
        attack: grbcd
        attack.target_nodes: margin
        attack.flips: 1
        attack.knows_labels: true
