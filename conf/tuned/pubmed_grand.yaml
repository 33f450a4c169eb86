# @package _global_
defaults:
  - pubmed_f_grand

solver:
  beta: 1.0
