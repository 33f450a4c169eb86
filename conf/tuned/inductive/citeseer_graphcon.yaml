# @package _global_
defaults:
  - inductive/citeseer_f_graphcon

solver:
  beta: 1.0
