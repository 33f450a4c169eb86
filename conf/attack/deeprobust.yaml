name: deeprobust
_target_: fgnn.attacks.modification.deeprobust.DeepRobustAttack
rate: 0.05
seed: 0
knows_labels: null
method: Metattack
