name: poisoning
_target_: fgnn.evaluation.protocols.Poisoning
