# @package _global_
defaults:
  - override /protocol: evasion

attack:
  name: grbcd
  _target_: fgnn.attacks.GRBCD
