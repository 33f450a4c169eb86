# @package _global_
defaults:
  - override /protocol: inductive

attack:
  name: metagia
  _target_: fgnn.attacks.injection.metagia.MetaGIA
  nodes: ???  # conf/budget/ has these two for the built-in datasets
  edges: ???
