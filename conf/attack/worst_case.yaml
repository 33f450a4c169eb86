# @package _global_
defaults:
  - override /protocol: evasion

attack:
  name: worst_case
  _target_: fgnn.attacks.WorstCase
  rate: 0.05
  seed: 0
  white_box: true
  knows_labels: true
  target: test
  surrogate_hidden: 64
  target_nodes: null  # ids, high_degree or margin; with any of these four, rate gives way
  flips: null
  degree_share: null
  separate: null
