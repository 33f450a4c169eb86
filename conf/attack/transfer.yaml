# @package _global_
defaults:
  - override /protocol: evasion

attack:
  name: transfer
  _target_: fgnn.attacks.Transfer
  rate: 0.1
  seed: null  # it draws nothing
