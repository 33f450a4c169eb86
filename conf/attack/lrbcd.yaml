# @package _global_
defaults:
  - override /protocol: evasion

attack:
  name: lrbcd
  _target_: fgnn.attacks.LRBCD
  rate: 0.05
  seed: 0
  white_box: true
  knows_labels: null
  target: test
  surrogate_hidden: 64
  block_size: 50000
  iterations: 100
  local_rate: 0.5
  target_nodes: null  # ids, high_degree or margin; with any of these four, rate gives way
  flips: null
  degree_share: null
  separate: null
