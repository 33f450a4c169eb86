# @package _global_
defaults:
  - shared/continuous

model:
  name: f_graphbel
  _target_: fgnn.models.GraphBel
  gated: true
solver:
  beta: 0.6
  T: 5
  step_size: 1
