# @package _global_
# Every model and defence under the audit's attacks. docs/leaderboard.md has the rules.
hydra:
  mode: MULTIRUN
  sweeper:
    name: leaderboard
    title: Leaderboard
    report:
      sections: []  # the board takes the place of the usual tables
      leaderboard: true
    params:
      protocol: audit
      defense: none
      # One number draws the split, its hidden targets and the first weights.
      seed: range(5)
      dataset.split_seed: ${seed}
      protocol.targets: ${seed}
    grids:
      - dataset: cora,citeseer,chameleon
        attack: worst_case
        attack.relative_to: targets
        attack.rate: 0.1,0.2,0.05,0.02  # 10% is timed, so it comes first
      - {dataset: [cora, citeseer, chameleon], attack: bit_flips}
      # A node for each ten targets, with the graph's mean degree.
      - {dataset: cora, attack: worst_injection, attack.nodes: 25, attack.edges: 4}
      - {dataset: citeseer, attack: worst_injection, attack.nodes: 22, attack.edges: 3}
      - {dataset: chameleon, attack: worst_injection, attack.nodes: 9, attack.edges: 20}
    factors:
      entries:
        - model: mlp,taught_mlp,gat,rgcn,appnp,st_sparse_gcn,soft_median_gdc,sign,sgformer
        - model: f_grand,grand,f_graphbel,graphbel,f_graphcon,graphcon,f_rung,rung_ode
        - {model: [gprgnn, rung], defense: [none, self_training]}
        - {model: fallback_mlp, model.threshold: [0.5, 0]}  # at 0 it reads no edge
        - {model: sage, model.hidden: 64}  # as wide as most others
        - {model: gcn, model.hidden: 64, defense: [none, self_training, jaccard, svd, gnnguard]}
        - {model: gprgnn, defense: adversarial_edges}
        # The paper's width of 128 takes 13 minutes to train, and 30 times as long for a query.
        - {model: gcn, model.hidden: 64, defense: gpr_gae, defense.width: 16}
