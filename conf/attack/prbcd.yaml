# @package _global_
defaults:
  - override /protocol: evasion

attack:
  name: prbcd
  _target_: fgnn.attacks.modification.prbcd.PRBCD
