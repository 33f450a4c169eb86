# @package _global_
defaults:
  - override /protocol: inductive

attack:
  name: pgd_gia
  _target_: fgnn.attacks.injection.pgd.PGDInjection
  nodes: ???  # conf/budget/ has these two for the built-in datasets
  edges: ???
