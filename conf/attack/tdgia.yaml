# @package _global_
defaults:
  - shared/injection
  - override /protocol: inductive

attack:
  name: tdgia
  _target_: fgnn.attacks.injection.tdgia.TDGIA
  limits: strict
