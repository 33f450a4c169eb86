# @package _global_
solver:
  beta: 0.3
  T: 10
  step_size: 1
train:
  weight_decay: 0.01
