# @package _global_
solver:
  beta: 0.6
  T: 4
  step_size: 1
train:
  weight_decay: 0.01
