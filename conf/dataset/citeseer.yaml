name: citeseer
_target_: fgnn.data.published.load
source: citeseer
