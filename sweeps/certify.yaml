# @package _global_
# What smoothing certifies for each model, and whether a lower order certifies more. See docs/results/nodes.md.
hydra:
  mode: MULTIRUN
  sweeper:
    name: certify
    title: "Certified by smoothing"
    metric: certified_score
    report:
      sections: [certificates]
    params:
      protocol: evasion
      dataset: cora
      defense: smoothing
      # Noise that deletes over half of the edges certifies one addition too, with few samples.
      defense.p_add: 0
      defense.p_delete: 0.6
      defense.samples: 500
    grids:
      - {model: [f_grand, grand, gcn, mlp], seed: range(5)}
      # A lower order also diffuses less by the time T, and so does order 1 that stops earlier.
      - {model: grand, solver.T: [1, 2, 3], seed: range(5)}
      - {model: f_grand, solver.beta: 0.3, seed: range(5)}
      - {model: [f_graphcon, graphcon, st_sparse_gcn, rung, f_graphbel, graphbel], seed: range(3)}
      # An attack on the same smoothed model bounds it from above.
      - {model: [f_grand, grand, gcn], seed: 0, attack: nettack, attack.target_nodes: margin, attack.flips: 1}
      - {model: gcn, seed: 0, attack: worst_case, attack.target_nodes: margin, attack.flips: 1}
