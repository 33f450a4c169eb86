# @package _global_
dataset:
  name: minesweeper
  _target_: fgnn.data.heterophilous.load
  source: minesweeper
  split_seed: 0  # one of the ten published splits, from 0 to 9
train:
  monitor: val_auc  # four in five nodes have one class, so accuracy says little
