# @package _global_
defaults:
  - inductive/cora_f_graphcon

solver:
  beta: 1.0
