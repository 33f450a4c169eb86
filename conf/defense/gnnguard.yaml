name: gnnguard
_target_: fgnn.defenses.GNNGuard
