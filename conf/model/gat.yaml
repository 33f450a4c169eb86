# @package _global_
model:
  name: gat
  _target_: fgnn.models.GAT
