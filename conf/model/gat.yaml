# @package _global_
model:
  name: gat
  _target_: fgnn.models.GAT
  hidden: 64  # over all heads
  heads: 8
  layers: 2
  input_dropout: 0.5
  dropout: 0.5
  attention_dropout: 0.5
train:
  epochs: 1000
  patience: 100
  monitor: val_loss
