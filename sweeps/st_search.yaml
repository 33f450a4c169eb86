# @package _global_
# The search behind conf/tuned/*_st_sparse_gcn.yaml and st_trial: 32 settings for each model.
# For each dataset, the best mean validation accuracy over the three graphs wins.
hydra:
  mode: MULTIRUN
  sweeper:
    name: st_search
    title: "ST-SparseGCN and GCN: search"
    metric: val_acc
    params:
      protocol: poisoning
      dataset: cora,citeseer,polblogs
      attack: metattack
      attack.rate: 0,0.05,0.25
      train.patience: 50
      seed: 100  # none of the seeds that are reported
      # All seeds meet one attacked graph.
      attack.seed: 0
    grids:
      - model: st_sparse_gcn
        model.hidden: 128,256
        model.alpha: 0.1,0.3
        model.temporal: scaling,selection
        model.gamma: 1,5
        model.tau: 0.5,0.9
      - model: gcn
        model.hidden: 16,32,64,128
        model.dropout: 0.5,0.8
        train.lr: 0.01,0.05
        train.weight_decay: 0.0005,0.005
