# @package _global_
model:
  name: f_graphcon
  _target_: fgnn.models.GraphCON
solver:
  beta: 0.6
  T: 10
  step_size: 1
