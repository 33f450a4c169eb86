# @package _global_
defaults:
  - pubmed_f_graphcon

solver:
  beta: 1.0
