name: self_training
_target_: fgnn.defenses.SelfTraining
