name: appnp
_target_: fgnn.models.APPNP
