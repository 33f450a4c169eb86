# @package _global_
# What the continuous models share: the training of the paper's Table 1.
model:
  hidden: 64
  heads: 4
  head_dim: 4
  input_dropout: 0.4
  dropout: 0.4
  learn_beta: null  # true trains the order too, starting at solver.beta
train:
  epochs: 800
  patience: 100
  lr: 0.005
