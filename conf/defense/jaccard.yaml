name: jaccard
_target_: fgnn.defenses.Jaccard
threshold: 0.01
similarity: jaccard
