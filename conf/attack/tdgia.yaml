# @package _global_
defaults:
  - override /protocol: inductive

attack:
  name: tdgia
  _target_: fgnn.attacks.injection.tdgia.TDGIA
  nodes: ???  # conf/budget/ has these two for the built-in datasets
  edges: ???
