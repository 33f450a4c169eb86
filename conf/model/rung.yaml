# @package _global_
model:
  name: rung
  _target_: fgnn.models.RUNG
  hidden: 64
  layers: 10
  penalty: mcp  # or l1, which has no gamma
  gamma: 6.0
  lam: 0.9
  dropout: 0.5
train:
  weight_decay: 0.005
