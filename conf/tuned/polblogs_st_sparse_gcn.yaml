# @package _global_
# Chosen on validation accuracy by sweeps/st_search.yaml.
model:
  hidden: 256
  alpha: 0.1
  temporal: selection
  gamma: 5
  tau: 0.5
