name: mutagenicity
_target_: fgnn.data.tu.load
source: mutagenicity
