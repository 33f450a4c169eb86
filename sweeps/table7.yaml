# @package _global_
# Table 7 of Kang et al. (2024): adversarial training, beside the same models without it.
hydra:
  mode: MULTIRUN
  sweeper:
    name: table7
    title: "Table 7: adversarial training"
    paper_table: "7"
    params:
      protocol: inductive
      dataset: citeseer
      seed: range(10)
      model: f_grand,f_graphbel,f_graphcon
      defense: adversarial_training,none
      attack: none,pgd_gia,tdgia,metagia
      attack.seed: 0
      # The paper's attacker, who has no test labels and attacks a GCN of its own.
      attack.white_box: false
      attack.knows_labels: false
