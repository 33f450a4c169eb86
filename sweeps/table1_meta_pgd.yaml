# @package _global_
# Table 1's main cells, with Meta-PGD's poison in place of Metattack's: a GCN's, and the victim's.
hydra:
  mode: MULTIRUN
  sweeper:
    name: table1_meta_pgd
    title: "Table 1's models under Meta-PGD"
    params:
      protocol: poisoning
      dataset: cora,citeseer
      attack: meta_pgd
      attack.knows_labels: true
      # All seeds meet one attacked graph.
      attack.seed: 0
    grids:
      - attack.white_box: false
        attack.rate: 0,0.05,0.1,0.25
        model: f_grand,grand,f_graphbel,graphbel,f_graphcon,graphcon,gat,gcn
        seed: 0,1,2
      - attack.white_box: true  # minutes for each run
        attack.rate: 0.1
        model: f_grand,grand,f_graphcon,graphcon,gcn
        seed: 0
