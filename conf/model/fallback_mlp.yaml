# @package _global_
model:
  name: fallback_mlp
  _target_: fgnn.models.FallbackMLP
