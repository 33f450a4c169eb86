name: minmax
_target_: fgnn.attacks.modification.topology.MinMax
rate: 0.05
