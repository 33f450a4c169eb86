# @package _global_
model:
  name: rgcn
  _target_: fgnn.models.RGCN
