# @package _global_
defaults:
  - override /protocol: evasion

attack:
  name: features
  _target_: fgnn.attacks.features.FeatureAttack
  epsilon: 0.01
  norm: linf
  seed: 0
  white_box: true
  knows_labels: null
  target: test
  surrogate_hidden: 64
  steps: 20
