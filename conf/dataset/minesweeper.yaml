# @package _global_
dataset:
  name: minesweeper
  _target_: fgnn.data.heterophilous.load
  source: minesweeper
metric: auc  # four in five nodes have one class, so accuracy says little
