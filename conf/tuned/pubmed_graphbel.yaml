# @package _global_
defaults:
  - pubmed_f_graphbel

solver:
  beta: 1.0
