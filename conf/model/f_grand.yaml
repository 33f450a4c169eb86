# @package _global_
defaults:
  - shared/continuous

model:
  name: f_grand
  _target_: fgnn.models.GRAND
  gated: true
solver:
  beta: 0.6
  T: 4
  step_size: 1
