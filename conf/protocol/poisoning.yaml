name: poisoning
_target_: fgnn.experiment.protocols.poisoning
