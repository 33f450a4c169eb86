# @package _global_
defaults:
  - inductive/cora_f_graphbel

solver:
  beta: 1.0
