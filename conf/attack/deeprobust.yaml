name: deeprobust
_target_: fgnn.attacks.modification.deeprobust.DeepRobustAttack
rate: 0.05
