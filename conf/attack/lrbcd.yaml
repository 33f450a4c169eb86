# @package _global_
defaults:
  - override /protocol: evasion

attack:
  name: lrbcd
  _target_: fgnn.attacks.LRBCD
