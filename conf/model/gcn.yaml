name: gcn
_target_: fgnn.models.GCN
