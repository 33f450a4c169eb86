# @package _global_
defaults:
  - f_graphbel

model:
  name: graphbel
  twin_of: f_graphbel
solver:
  beta: 1.0
