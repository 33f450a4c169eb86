# @package _global_
defaults:
  - citeseer_f_graphbel

solver:
  beta: 1.0
