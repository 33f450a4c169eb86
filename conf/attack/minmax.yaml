name: minmax
_target_: fgnn.attacks.modification.topology.MinMax
rate: 0.05
seed: 0
iterations: 200
loss: cross_entropy
