# @package _global_
model:
  hidden: 64
  layers: 3
