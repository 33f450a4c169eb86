# @package _global_
defaults:
  - f_rung

model:
  name: rung_ode
  twin_of: f_rung
solver:
  beta: 1.0
