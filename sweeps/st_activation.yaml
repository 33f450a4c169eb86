# @package _global_
# Figure 3 of the ST-SparseGCN paper: active units of the first layer, with TopK and with ReLU.
# Each result.json has the whole curves.
hydra:
  mode: MULTIRUN
  sweeper:
    name: st_activation
    title: "ST-SparseGCN, Figure 3: active units"
    metric: active_share@1,active_share@10,active_share@50,active_share@200,used_share@200
    params:
      protocol: poisoning
      dataset: cora
      model: st_sparse_gcn
      train.patience: null
      seed: range(5)
    grids:
      - model.activation: topk
        model.temporal: none,selection
      - model.activation: relu
        model.temporal: none
