name: gcn
_target_: fgnn.models.GCN
hidden: 16
layers: 2
dropout: 0.5
