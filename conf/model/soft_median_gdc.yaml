# @package _global_
model:
  name: soft_median_gdc
  _target_: fgnn.models.SoftMedianGDC
  hidden: 64
  temperature: 0.5
  alpha: 0.15
  neighbours: 64
  dropout: 0.5
train:
  epochs: 3000
  patience: 300
  weight_decay: 0.001
