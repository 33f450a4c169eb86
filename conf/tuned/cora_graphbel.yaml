# @package _global_
defaults:
  - cora_f_graphbel

solver:
  beta: 1.0
