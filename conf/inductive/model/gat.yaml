# @package _global_
model:
  layers: 3
  input_dropout: 0.0
  attention_dropout: 0.4
