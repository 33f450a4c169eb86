name: cora
_target_: fgnn.data.published.load
source: cora
