# @package _global_
solver:
  beta: 0.6
  T: 10  # the authors list 4; see docs/results/fractional.md
  step_size: 1
train:
  weight_decay: 0.0005
