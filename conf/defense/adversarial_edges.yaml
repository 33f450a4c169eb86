name: adversarial_edges
_target_: fgnn.defenses.AdversarialEdges
attack: prbcd  # or lrbcd
rate: 0.2
steps: 20
block_size: 10000
self_training: false  # true needs protocol=gosch
