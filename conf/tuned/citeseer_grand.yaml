# @package _global_
defaults:
  - citeseer_f_grand

solver:
  beta: 1.0
