# @package _global_
defaults:
  - inductive/cora_f_grand

solver:
  beta: 1.0
