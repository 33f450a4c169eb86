name: sgformer
_target_: fgnn.models.SGFormer
