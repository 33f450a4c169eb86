# @package _global_
# Every model and defence under one attack. docs/leaderboard.md has the rules, and how to add yours.
hydra:
  mode: MULTIRUN
  sweeper:
    name: leaderboard
    title: Leaderboard
    report:
      sections: []  # the board takes the place of the usual tables
      leaderboard: true
    params:
      protocol: evasion
      tuned: none  # no model brings settings that were tuned for a dataset
      train.lr: 0.01
      train.epochs: 300
      train.patience: 50
      train.monitor: val_acc
      train.search: [{weight_decay: [0, 0.001, 0.005]}]
      defense: none
    factors:
      graphs:
        - dataset: cora,citeseer
          dataset.split_method: mujkanovic
          dataset.split_seed: 1234,2021,1309
        - dataset: chameleon
          dataset.split_seed: 0
      entries:
        - model: mlp,gat,rgcn,appnp,gprgnn,st_sparse_gcn,soft_median_gdc
        - model: f_grand,grand,f_graphbel,graphbel,f_graphcon,graphcon,f_rung,rung_ode
        - {model: rung, model.penalty: [mcp, l1]}
        - {model: [gcn, sage], model.hidden: 64}  # as wide as most others
        - {model: gcn, model.hidden: 64, defense: [jaccard, svd, gnnguard]}
        - {model: gprgnn, defense: adversarial_edges, defense.steps: 5, defense.block_size: 5000}
      attacks:
        - attack: worst_case
          attack.rate: 0.2,0.15,0.1,0.05,0.025  # the largest leaves the others in the cache
        - attack: transfer
          attack.rate: 0.05,0.1,0.2
        - protocol: poisoning
          attack: meta_pgd
          attack.rate: 0.1
          attack.white_box: false
