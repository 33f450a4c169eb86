# @package _global_
# Evasion, with a victim that has seen only the training nodes. See docs/injection.md.
defaults:
  - override /inductive/dataset: ${dataset}
  - override /inductive/model: ${model}
  - override /tuned: inductive/${dataset}_${model}

protocol:
  name: inductive
  _target_: fgnn.evaluation.protocols.Inductive
train:
  epochs: 500
  patience: null
  lr: 0.01
  weight_decay: 0.0
  monitor: null
  burn_in: 0.5
