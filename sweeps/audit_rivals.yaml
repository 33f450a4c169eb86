# @package _global_
# Do the audit's two leads on Citeseer stand against a tuned GCN, the twin and another attack seed?
hydra:
  mode: MULTIRUN
  sweeper:
    name: audit_rivals
    title: "The audit's leaders on Citeseer, and their rivals"
    params:
      protocol: evasion
      dataset: citeseer
      attack: worst_case
      attack.rate: 0,0.2,0.1,0.05
      attack.seed: 1
      seed: 0,1,2
    grids:
      - model: f_grand,grand
      - model: gcn  # as Mujkanovic et al. tuned it
        model.hidden: 64
        model.dropout: 0.9
        train.weight_decay: 0.001
        train.epochs: 3000
        train.patience: 50
        train.monitor: val_loss
