name: adversarial_training
_target_: fgnn.defenses.AdversarialTraining
attack: injection
steps: 10
# For attack=injection:
nodes: 20
edges: 20
step_size: 0.01
# For attack=features:
epsilon: 0.01
