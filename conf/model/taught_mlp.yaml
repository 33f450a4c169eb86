name: taught_mlp
_target_: fgnn.models.TaughtMLP
