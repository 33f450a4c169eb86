# @package _global_
defaults:
  - inductive/computers_f_graphcon

solver:
  beta: 1.0
