name: mlp
_target_: fgnn.models.MLP
