# @package _global_
# A reconstruction: see docs/st-sparse.md.
model:
  name: st_sparse_gcn
  _target_: fgnn.models.STSparseGCN
  hidden: 256
  alpha: 0.1
  activation: topk
  temporal: selection
  gamma: null  # 1 for scaling, 5 for selection
  tau: 0.9
  dropout: 0.0
train:
  patience: 50
  weight_decay: 0.0  # with it, most units fall out of use
