name: proteins
_target_: fgnn.data.tu.load
source: proteins
