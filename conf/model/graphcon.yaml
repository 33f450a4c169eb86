# @package _global_
defaults:
  - f_graphcon

model:
  name: graphcon
  twin_of: f_graphcon
solver:
  beta: 1.0
