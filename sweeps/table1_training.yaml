# @package _global_
# Table 1's twins inherit a training that was chosen for the fractional models. Here they get their
# own, and Table 1 has the rows to compare with. The last grid shows why F-GraphCON has T = 10.
hydra:
  mode: MULTIRUN
  sweeper:
    name: table1_training
    title: "Table 1's twins with a training of their own"
    metric: test_acc,val_acc
    params:
      protocol: poisoning
      attack: metattack
      attack.source: published
      seed: range(10)
      # All seeds meet one attacked graph.
      attack.seed: 0
    grids:
      - dataset: cora,citeseer
        model: grand,graphcon
        attack.rate: 0.25
        train.search: [{lr: [0.005, 0.02], weight_decay: [0.0005, 0.01]}]
      - dataset: pubmed  # where GRAND and GraphBel still improve when their 500 epochs end
        model: grand,graphbel
        attack.rate: 0,0.25
        train.lr: 0.02
        seed: 0
      - dataset: cora
        model: f_graphcon
        attack.rate: 0
        solver.T: 4,10
        seed: range(3)
