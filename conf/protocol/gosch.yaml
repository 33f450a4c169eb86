# @package _global_
# Evasion, on the inductive split of Gosch et al. (2023). See docs/defenses.md.
protocol:
  name: gosch
  _target_: fgnn.experiment.protocols.evasion  # in fgnn/evaluation/protocols.py
  prepare: fgnn.data.inductive.prepare_gosch
train:
  monitor: val_loss
