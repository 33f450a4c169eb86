# @package _global_
model:
  gated: false
solver:
  beta: 0.6
  T: 5
  step_size: 0.2
train:
  weight_decay: 0.0005
  epochs: 500
