# @package _global_
# Chosen on validation accuracy by sweeps/st_search.yaml.
model:
  hidden: 128
  alpha: 0.3
  temporal: selection
  gamma: 5
  tau: 0.5
