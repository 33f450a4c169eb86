# @package _global_
model:
  name: gprgnn
  _target_: fgnn.models.GPRGNN
