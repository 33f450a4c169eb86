# @package _global_
dataset:
  _target_: fgnn.data.published.load_whole
