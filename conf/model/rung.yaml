# @package _global_
model:
  name: rung
  _target_: fgnn.models.RUNG
