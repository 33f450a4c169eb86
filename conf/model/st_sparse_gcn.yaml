# @package _global_
model:
  name: st_sparse_gcn
  _target_: fgnn.models.STSparseGCN
