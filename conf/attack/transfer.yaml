# @package _global_
defaults:
  - override /protocol: evasion

attack:
  name: transfer
  _target_: fgnn.attacks.Transfer
  rate: 0.1
  file: null  # the leaderboard's; `fgnn flips` writes others
