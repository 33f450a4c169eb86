name: sign
_target_: fgnn.models.SIGN
