# @package _global_
defaults:
  - inductive/pubmed_f_graphbel

solver:
  beta: 1.0
