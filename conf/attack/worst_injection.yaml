# @package _global_
defaults:
  - override /protocol: evasion

attack:
  name: worst_injection
  _target_: fgnn.attacks.WorstInjection
