# @package _global_
# Does the effect of β under injection depend on the training? Each model at β = 0.1 meets its twin.
# The protocol's own training is 500 epochs at 0.01 without weight decay.
hydra:
  mode: MULTIRUN
  sweeper:
    name: injection_training
    title: "β = 0.1 against β = 1 under injection, by training"
    metric: test_acc,val_acc
    params:
      protocol: inductive
      seed: range(5)
      dataset: citeseer,cora
      attack: pgd_gia,tdgia
      attack.seed: 0,1,2
      train.weight_decay: 0,0.0005
      # The paper's attacker, who has no test labels and attacks a GCN of its own.
      attack.white_box: false
      attack.knows_labels: false
    grids:
      - {model: f_grand, solver.beta: 0.1, train.epochs: 120, train.lr: 0.005}
      - {model: grand, train.epochs: 120, train.lr: 0.005}
      - {model: f_grand, solver.beta: 0.1}
      - {model: grand}
