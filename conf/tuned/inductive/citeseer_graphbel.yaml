# @package _global_
defaults:
  - inductive/citeseer_f_graphbel

solver:
  beta: 1.0
