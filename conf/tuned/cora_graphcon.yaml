# @package _global_
defaults:
  - cora_f_graphcon

solver:
  beta: 1.0
