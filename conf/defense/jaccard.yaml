name: jaccard
_target_: fgnn.defenses.Jaccard
