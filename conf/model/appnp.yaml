name: appnp
_target_: fgnn.models.APPNP
hidden: 64
hops: 10
alpha: 0.1
dropout: 0.5
