# @package _global_
defaults:
  - override /protocol: evasion

attack:
  name: worst_case
  _target_: fgnn.attacks.WorstCase
