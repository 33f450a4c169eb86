# @package _global_
model:
  name: rgcn
  _target_: fgnn.models.RGCN
  hidden: 32
  dropout: 0.6
  penalty: 0.0005
train:
  weight_decay: 0.0  # the penalty takes its place
