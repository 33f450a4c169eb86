# @package _global_
# Table 1 of Kang et al. (2024): poisoning by the published Metattack graphs. 1,440 runs.
hydra:
  mode: MULTIRUN
  sweeper:
    name: table1
    title: "Table 1: accuracy under Metattack"
    paper_table: "1"
    params:
      protocol: poisoning
      dataset: cora,citeseer,pubmed
      attack: metattack
      attack.source: published
      attack.rate: 0,0.05,0.1,0.15,0.2,0.25
      model: f_grand,grand,f_graphbel,graphbel,f_graphcon,graphcon,gat,gcn
      seed: range(10)
      # All seeds meet one attacked graph.
      attack.seed: 0
