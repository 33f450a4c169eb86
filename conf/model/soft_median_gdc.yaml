# @package _global_
model:
  name: soft_median_gdc
  _target_: fgnn.models.SoftMedianGDC
