# @package _global_
defaults:
  - citeseer_f_graphcon

solver:
  beta: 1.0
