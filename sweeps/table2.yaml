# @package _global_
# Table 2 of Kang et al. (2024): black-box injection. GraphSAGE is named there, but has no column.
hydra:
  mode: MULTIRUN
  sweeper:
    name: table2
    title: "Table 2: accuracy under black-box injection"
    paper_table: "2"
    params:
      protocol: inductive
      dataset: cora,citeseer,computers,pubmed
      seed: range(10)
      model: f_grand,grand,f_graphbel,graphbel,f_graphcon,graphcon,gat,sage,gcn
      attack: none,pgd_gia,tdgia,metagia
      attack.seed: 0
      # The paper's attacker, who has no test labels and attacks a GCN of its own.
      attack.white_box: false
      attack.knows_labels: false
