# @package _global_
defaults:
  - override /protocol: evasion

attack:
  name: bit_flips
  _target_: fgnn.attacks.BitFlips
