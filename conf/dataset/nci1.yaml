name: nci1
_target_: fgnn.data.tu.load
source: nci1
