# @package _global_
defaults:
  - shared/injection
  - override /protocol: inductive

attack:
  name: metagia
  _target_: fgnn.attacks.injection.metagia.MetaGIA
  limits: strict
