name: adversarial_edges
_target_: fgnn.defenses.AdversarialEdges
