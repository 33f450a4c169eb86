# @package _global_
# Chosen on validation accuracy by sweeps/st_search.yaml.
model:
  hidden: 256
  alpha: 0.3
  temporal: scaling
  gamma: 5
  tau: 0.9
