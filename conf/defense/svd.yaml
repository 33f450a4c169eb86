name: svd
_target_: fgnn.defenses.SVD
rank: 50
