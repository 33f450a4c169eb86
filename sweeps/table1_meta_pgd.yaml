# @package _global_
# Table 1's main cells, with Meta-PGD's poison for a GCN in place of Metattack's.
hydra:
  mode: MULTIRUN
  sweeper:
    name: table1_meta_pgd
    title: "Table 1's models under Meta-PGD"
    params:
      protocol: poisoning
      dataset: cora,citeseer
      attack: meta_pgd
      attack.white_box: false
      attack.knows_labels: true
      attack.rate: 0,0.05,0.1,0.25
      model: f_grand,grand,f_graphbel,graphbel,f_graphcon,graphcon,gat,gcn
      seed: 0,1,2
