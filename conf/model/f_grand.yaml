# @package _global_
model:
  name: f_grand
  _target_: fgnn.models.GRAND
solver:
  beta: 0.6
  T: 4
  step_size: 1
