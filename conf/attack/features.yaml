# @package _global_
defaults:
  - override /protocol: evasion

attack:
  name: features
  _target_: fgnn.attacks.features.FeatureAttack
