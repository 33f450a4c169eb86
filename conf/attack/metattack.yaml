name: metattack
_target_: fgnn.attacks.modification.metattack.Metattack
rate: 0.05
