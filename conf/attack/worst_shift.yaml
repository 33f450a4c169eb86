# @package _global_
defaults:
  - override /protocol: evasion

attack:
  name: worst_shift
  _target_: fgnn.attacks.WorstShift
