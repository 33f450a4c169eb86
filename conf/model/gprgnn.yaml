# @package _global_
model:
  name: gprgnn
  _target_: fgnn.models.GPRGNN
  hidden: 64
  hops: 10
  dropout: 0.2
train:
  weight_decay: 0.001
