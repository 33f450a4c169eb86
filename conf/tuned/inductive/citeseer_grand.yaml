# @package _global_
defaults:
  - inductive/citeseer_f_grand

solver:
  beta: 1.0
