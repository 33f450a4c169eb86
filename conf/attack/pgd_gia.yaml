# @package _global_
defaults:
  - shared/injection
  - override /protocol: inductive

attack:
  name: pgd_gia
  _target_: fgnn.attacks.injection.pgd.PGDInjection
