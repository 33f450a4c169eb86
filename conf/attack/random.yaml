name: random
_target_: fgnn.attacks.modification.random.RandomFlips
rate: 0.05
