name: adversarial_training
_target_: fgnn.defenses.AdversarialTraining
