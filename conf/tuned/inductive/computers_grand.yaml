# @package _global_
defaults:
  - inductive/computers_f_grand

solver:
  beta: 1.0
