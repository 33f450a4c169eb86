# @package _global_
# The smallest models of st_ablation learn slowly, and some reach its limit of 200 epochs.
# Do its findings hold with five times as many?
hydra:
  mode: MULTIRUN
  sweeper:
    name: st_training
    title: "ST-SparseGCN's smallest models, trained for longer"
    metric: test_acc,val_acc
    params:
      protocol: poisoning
      dataset: cora
      model: st_sparse_gcn
      model.temporal: none,selection
      train.epochs: 1000
      train.patience: 250
      seed: range(3)
    grids:
      - {model.hidden: 16, model.alpha: 0.1}
      - {model.hidden: 256, model.alpha: 0.02}
