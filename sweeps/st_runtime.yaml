# @package _global_
# Figure 5 of the ST-SparseGCN paper: the time of the defence and of 200 epochs.
rerun: true  # stored times may be from another device, or from a busy machine
hydra:
  mode: MULTIRUN
  sweeper:
    name: st_runtime
    title: "ST-SparseGCN, Figure 5: training time"
    metric: train_seconds
    params:
      protocol: poisoning
      dataset: cora,citeseer,polblogs
      train.epochs: 200
      train.patience: null
      seed: range(5)
    grids:
      - model: gcn
        defense: none,jaccard,svd
      - model: rgcn,st_sparse_gcn
        defense: none
