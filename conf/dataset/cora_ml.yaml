name: cora_ml
_target_: fgnn.data.published.load
source: cora_ml
