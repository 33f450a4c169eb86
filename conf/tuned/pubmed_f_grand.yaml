# @package _global_
solver:
  beta: 0.1
  T: 3
  step_size: 1
train:
  weight_decay: 0.0005
  epochs: 500
