# @package _global_
defaults:
  - f_grand

model:
  name: grand
  twin_of: f_grand
solver:
  beta: 1.0
