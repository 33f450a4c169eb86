# @package _global_
defaults:
  - cora_f_grand

solver:
  beta: 1.0
