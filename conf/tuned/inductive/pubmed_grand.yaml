# @package _global_
defaults:
  - inductive/pubmed_f_grand

solver:
  beta: 1.0
