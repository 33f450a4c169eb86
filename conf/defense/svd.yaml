name: svd
_target_: fgnn.defenses.SVD
