# @package _global_
# Figure 3 of Kang et al. (2024): accuracy under injection against β. The paper names no dataset.
hydra:
  mode: MULTIRUN
  sweeper:
    name: figure3
    title: "Figure 3: accuracy against β"
    params:
      protocol: inductive
      dataset: cora,citeseer
      seed: range(10)
      model: f_grand,f_graphbel,f_graphcon
      solver.beta: 0.1,0.4,0.7,1.0
      attack: none,pgd_gia,tdgia,metagia
      attack.seed: 0
      # The paper's attacker, who has no test labels and attacks a GCN of its own.
      attack.white_box: false
      attack.knows_labels: false
