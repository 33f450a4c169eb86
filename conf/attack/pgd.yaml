name: pgd
_target_: fgnn.attacks.modification.topology.PGD
rate: 0.05
