name: pgd
_target_: fgnn.attacks.modification.topology.PGD
rate: 0.05
seed: 0
knows_labels: null
iterations: 200
loss: cross_entropy
