name: mlp
_target_: fgnn.models.MLP
hidden: 64
layers: 2
dropout: 0.5
