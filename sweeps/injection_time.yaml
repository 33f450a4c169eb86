# @package _global_
# On Computers the twins share T = 8, which was chosen for the fractional models. Here they stop early.
hydra:
  mode: MULTIRUN
  sweeper:
    name: injection_time
    title: "Twins that stop early, under black-box injection"
    metric: test_acc,clean_test_acc
    params:
      protocol: inductive
      dataset: computers
      attack: pgd_gia
      seed: 1,2
      # The paper's attacker, who has no test labels and attacks a GCN of its own.
      attack.white_box: false
      attack.knows_labels: false
      attack.seed: 0
    grids:
      - {model: [f_grand, grand, f_graphcon, graphcon]}
      - {model: [grand, graphcon], solver.T: 3}
