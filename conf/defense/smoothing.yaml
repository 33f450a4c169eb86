name: smoothing
_target_: fgnn.defenses.Smoothing
