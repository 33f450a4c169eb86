# @package _global_
dataset:
  name: tolokers
  _target_: fgnn.data.heterophilous.load
  source: tolokers
metric: auc  # four in five nodes have one class, so accuracy says little
