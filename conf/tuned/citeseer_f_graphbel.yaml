# @package _global_
solver:
  beta: 0.7
  T: 5
  step_size: 1
train:
  weight_decay: 0.01
