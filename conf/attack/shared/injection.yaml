# @package _global_
attack:
  nodes: ???  # conf/budget/ has these two for the built-in datasets
  edges: ???
  seed: 0
  white_box: false
  knows_labels: null
  target: test
  surrogate_hidden: 64
  steps: 500
  step_size: 0.01
  homophily: 0.0
