name: gin
_target_: fgnn.models.GIN
