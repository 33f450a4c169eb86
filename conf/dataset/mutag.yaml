name: mutag
_target_: fgnn.data.tu.load
source: mutag
