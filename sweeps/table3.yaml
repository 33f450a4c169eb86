# @package _global_
# Table 3 of Kang et al. (2024): each trained victim is itself attacked, through its solver.
hydra:
  mode: MULTIRUN
  sweeper:
    name: table3
    title: "Table 3: accuracy under white-box injection"
    paper_table: "3"
    params:
      protocol: inductive
      dataset: computers
      seed: range(10)
      model: f_grand,grand,f_graphbel,graphbel,f_graphcon,graphcon
      attack: none,pgd_gia,tdgia
      attack.white_box: true
      attack.seed: 0
      # The paper's attacker, who has no test labels.
      attack.knows_labels: false
