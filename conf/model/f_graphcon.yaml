# @package _global_
defaults:
  - shared/continuous

model:
  name: f_graphcon
  _target_: fgnn.models.GraphCON
  form: gated
  # For form=printed:
  activation: relu
  gamma: 1.0
  alpha: 1.0
solver:
  beta: 0.6
  T: 10
  step_size: 1
