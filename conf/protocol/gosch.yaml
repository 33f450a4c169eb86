# @package _global_
# Evasion, on the inductive split of Gosch et al. (2023). See docs/defenses.md.
protocol:
  name: gosch
  _target_: fgnn.evaluation.protocols.Gosch
train:
  monitor: val_loss
