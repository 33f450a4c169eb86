name: sage
_target_: fgnn.models.GraphSAGE
