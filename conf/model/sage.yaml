name: sage
_target_: fgnn.models.GraphSAGE
hidden: 16
layers: 2
dropout: 0.5
