# @package _global_
defaults:
  - inductive/pubmed_f_graphcon

solver:
  beta: 1.0
