# @package _global_
model:
  name: f_graphbel
  _target_: fgnn.models.GraphBel
solver:
  beta: 0.6
  T: 5
  step_size: 1
