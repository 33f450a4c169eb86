name: dice
_target_: fgnn.attacks.modification.dice.DICE
rate: 0.05
