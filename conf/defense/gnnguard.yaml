name: gnnguard
_target_: fgnn.defenses.GNNGuard
threshold: 0.1
space: hidden
