# @package _global_
# Table 8 of Kang et al. (2024): GNNGuard on GraphCON.
hydra:
  mode: MULTIRUN
  sweeper:
    name: table8
    title: "Table 8: GNNGuard"
    paper_table: "8"
    params:
      protocol: inductive
      dataset: citeseer,pubmed
      seed: range(10)
      model: f_graphcon,graphcon
      defense: gnnguard,none
      attack: none,pgd_gia,tdgia,metagia
      attack.seed: 0
      # The paper's attacker, who has no test labels and attacks a GCN of its own.
      attack.white_box: false
      attack.knows_labels: false
