# @package _global_
model:
  name: gin
  _target_: fgnn.models.GIN
