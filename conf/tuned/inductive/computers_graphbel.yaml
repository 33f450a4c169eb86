# @package _global_
defaults:
  - inductive/computers_f_graphbel

solver:
  beta: 1.0
