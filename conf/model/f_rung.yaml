# @package _global_
# RUNG's aggregation as a vector field, through the seam that users' layers take.
defaults:
  - f_custom

model:
  name: f_rung
  field:
    _target_: fgnn.models.RobustAggregation
    gamma: 12.0
train:
  weight_decay: 0.01
